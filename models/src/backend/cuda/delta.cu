// Gated DeltaNet. A row of inputs is a token's channels, then each head's decay, then each head's strength.
#include "common.cuh"

constexpr int LARGEST_HEAD = 256;

// A block of `dim` threads for each row and head convolves the channels and gives queries and keys unit length. One more
// for each row works out the decays and strengths. Rows from `settle` on are kept for the next pass.
extern "C" __global__ void delta_prepare(const float *earlier, const float *new_channels, const float *new_decays,
                                         const float *new_strengths, const float *convolution,
                                         const float *decay_bias, const float *decay_rate, float *prepared,
                                         float *kept, int earlier_rows, int settle, int key_heads, int value_heads,
                                         int dim, int taps, float epsilon) {
    const int row = blockIdx.x, head = blockIdx.y, token = row - (taps - 1);
    const int channels = (2 * key_heads + value_heads) * dim, width = channels + 2 * value_heads;
    const auto input = [&](int at_row, int column) {
        if (at_row < earlier_rows) return earlier[(size_t)at_row * width + column];
        const size_t fresh = at_row - earlier_rows;
        if (column < channels) return new_channels[fresh * channels + column];
        const int index = column - channels;
        return (index < value_heads ? new_decays : new_strengths)[fresh * value_heads + index % value_heads];
    };
    const int first = head * dim + threadIdx.x, end = head * dim < channels ? (head + 1) * dim : width;
    if (row >= settle) {
        for (int column = first; column < end; column += dim) {
            kept[(size_t)(row - settle) * width + column] = input(row, column);
        }
    }
    if (token < 0) return;
    float *out = prepared + (size_t)token * width;
    if (head * dim == channels) {
        for (int index = threadIdx.x; index < value_heads; index += dim) {
            const float biased = input(row, channels + index) + decay_bias[index];
            out[channels + index] = expf((biased > 20.0f ? biased : log1pf(expf(biased))) * decay_rate[index]);
            out[channels + value_heads + index] = logistic(input(row, channels + value_heads + index));
        }
        return;
    }
    float sum = 0.0f, total = 0.0f;
#pragma unroll 4
    for (int tap = 0; tap < taps; tap++) sum += convolution[tap * channels + first] * input(token + tap, first);
    sum *= logistic(sum);
    __shared__ float squares[LARGEST_HEAD / WARP];
    const float part = warp_sum(sum * sum);
    if (threadIdx.x % WARP == 0) squares[threadIdx.x / WARP] = part;
    __syncthreads();
    for (int warp = 0; warp < dim / WARP; warp++) total += squares[warp];
    const float scale = rsqrtf(total + epsilon) * (head < key_heads ? rsqrtf(dim) : 1.0f);
    out[first] = head < 2 * key_heads ? sum * scale : sum;
}

// What one lane needs of one token.
template <int HELD> struct Token {
    float query[HELD], key[HELD], value, decay, strength;
};

// A warp keeps one column of one head's matrix in registers, and takes it through all tokens.
// The first `silent` tokens were output by an earlier pass.
template <int HELD>
__device__ __forceinline__ void scan(const float *__restrict__ prepared, const float *__restrict__ before,
                                     float *__restrict__ after, float *__restrict__ out, int tokens, int silent,
                                     int settle, int key_heads, int value_heads, int dim) {
    const int lane = threadIdx.x % WARP, column = (blockIdx.x * blockDim.x + threadIdx.x) / WARP, head = column / dim;
    const int channels = (2 * key_heads + value_heads) * dim, width = channels + 2 * value_heads;
    const int queries = head % key_heads * dim + lane, keys = queries + key_heads * dim;
    const auto read = [&](const float *row) {
        Token<HELD> token;
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            token.query[i] = i * WARP < dim ? row[queries + i * WARP] : 0.0f;
            token.key[i] = i * WARP < dim ? row[keys + i * WARP] : 0.0f;
        }
        token.value = row[2 * key_heads * dim + column];
        token.decay = row[channels + head], token.strength = row[channels + value_heads + head];
        return token;
    };
    float state[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++) state[i] = i * WARP < dim ? before[column * dim + i * WARP + lane] : 0.0f;
    Token<HELD> next = read(prepared);
    for (int index = 0;; index++) {
        if (index == settle) {
#pragma unroll
            for (int i = 0; i < HELD; i++) {
                if (i * WARP < dim) after[column * dim + i * WARP + lane] = state[i];
            }
        }
        if (index == tokens) return;
        // The next token is on its way while this one is applied.
        const Token<HELD> token = next;
        next = read(prepared + (size_t)min(index + 1, tokens - 1) * width);
        float recalled = 0.0f, output = 0.0f;
#pragma unroll
        for (int i = 0; i < HELD; i++) recalled += state[i] * token.key[i];
        const float correction = token.strength * (token.value - token.decay * warp_sum(recalled));
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            state[i] = state[i] * token.decay + token.key[i] * correction;
            output += state[i] * token.query[i];
        }
        output = warp_sum(output);
        if (lane == 0 && index >= silent) out[(size_t)(index - silent) * value_heads * dim + column] = output;
    }
}

extern "C" __global__ void __launch_bounds__(4 * WARP, 8)
    delta_scan(const float *prepared, const float *before, float *after, float *out, int tokens, int silent, int settle,
               int key_heads, int value_heads, int dim) {
    // Real models have heads of 128, and a size that is known lets the compiler drop the checks.
    if (dim == 128) {
        scan<128 / WARP>(prepared, before, after, out, tokens, silent, settle, key_heads, value_heads, 128);
    } else {
        scan<LARGEST_HEAD / WARP>(prepared, before, after, out, tokens, silent, settle, key_heads, value_heads, dim);
    }
}
