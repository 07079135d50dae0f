// Gated DeltaNet. A row of inputs is a token's channels, then each head's decay, then each head's strength.
#include "common.cuh"

// A warp for each row and head convolves the channels and gives queries and keys unit length. One more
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
        for (int column = first; column < end; column += WARP) {
            kept[(size_t)(row - settle) * width + column] = input(row, column);
        }
    }
    if (token < 0) return;
    float *out = prepared + (size_t)token * width;
    if (head * dim == channels) {
        for (int index = threadIdx.x; index < value_heads; index += WARP) {
            const float biased = input(row, channels + index) + decay_bias[index];
            out[channels + index] = expf((biased > 20.0f ? biased : log1pf(expf(biased))) * decay_rate[index]);
            out[channels + value_heads + index] = logistic(input(row, channels + value_heads + index));
        }
        return;
    }
    float squares = 0.0f;
    for (int column = first; column < end; column += WARP) {
        float sum = 0.0f;
        for (int tap = 0; tap < taps; tap++) sum += convolution[tap * channels + column] * input(token + tap, column);
        sum *= logistic(sum);
        squares += sum * sum;
        out[column] = sum;
    }
    if (head < 2 * key_heads) {
        const float scale = rsqrtf(warp_sum(squares) + epsilon) * (head < key_heads ? rsqrtf(dim) : 1.0f);
        for (int column = first; column < end; column += WARP) out[column] *= scale;
    }
}

// A warp keeps one column of one head's matrix in registers, and takes it through all tokens.
// The first `silent` tokens were output by an earlier pass.
extern "C" __global__ void delta_scan(const float *__restrict__ prepared, const float *__restrict__ before,
                                      float *__restrict__ after, float *__restrict__ out, int tokens, int silent,
                                      int settle, int key_heads, int value_heads, int dim) {
    constexpr int MOST = 256 / WARP;
    const int lane = threadIdx.x % WARP, column = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    const int head = column / dim, held = dim / WARP;
    const int channels = (2 * key_heads + value_heads) * dim, width = channels + 2 * value_heads;
    float state[MOST], key[MOST], query[MOST];
#pragma unroll
    for (int i = 0; i < MOST; i++) state[i] = i < held ? before[column * dim + i * WARP + lane] : 0.0f;
    for (int token = 0;; token++) {
        if (token == settle) {
#pragma unroll
            for (int i = 0; i < MOST; i++) {
                if (i < held) after[column * dim + i * WARP + lane] = state[i];
            }
        }
        if (token == tokens) return;
        const float *row = prepared + (size_t)token * width, *own = row + head % key_heads * dim + lane;
        const float decay = row[channels + head], strength = row[channels + value_heads + head];
        const float value = row[2 * key_heads * dim + column];
        float recalled = 0.0f, output = 0.0f;
#pragma unroll
        for (int i = 0; i < MOST; i++) {
            query[i] = i < held ? own[i * WARP] : 0.0f;
            key[i] = i < held ? own[key_heads * dim + i * WARP] : 0.0f;
            recalled += state[i] * key[i];
        }
        const float correction = strength * (value - decay * warp_sum(recalled));
#pragma unroll
        for (int i = 0; i < MOST; i++) {
            state[i] = state[i] * decay + key[i] * correction;
            output += state[i] * query[i];
        }
        output = warp_sum(output);
        if (lane == 0 && token >= silent) out[(size_t)(token - silent) * value_heads * dim + column] = output;
    }
}
