// Causal attention over a cache of F16 `[heads, capacity, dim]`, for any `dim` that is a multiple of 16.
#include "common.cuh"

constexpr int BLOCK_ROWS = 64;
constexpr int TILE = 64;
constexpr int CHUNK = 128;
// The padding puts the eight rows of a matrix load in different banks.
constexpr int PITCH = CHUNK + 8;
constexpr float LARGEST_F16 = 65504.0f;
// Below any score, yet finite, so that a row which has seen nothing subtracts no infinity from itself.
constexpr float NO_PEAK = -1e30f;

// A block for each token and head (queries, then keys, then values) normalizes it, turns it, and stores it as F16.
extern "C" __global__ void prepare_heads(const float *queries, const float *keys, const float *values,
                                         const float *query_norm, const float *key_norm, const float *value_norm,
                                         const float2 *turns, half *queries_out, half *cached_keys,
                                         half *cached_values, int heads, int kv_heads, int dim, int pairs,
                                         int by_halves, int start, int capacity, float epsilon) {
    const size_t token = blockIdx.x;
    const bool is_query = blockIdx.y < heads, is_value = blockIdx.y >= heads + kv_heads;
    const size_t head = is_query ? blockIdx.y : (blockIdx.y - heads) % kv_heads;
    const float *in = is_query ? queries + (token * heads + head) * dim
                               : (is_value ? values : keys) + (token * kv_heads + head) * dim;
    half *out = is_query ? queries_out + (token * heads + head) * dim
                         : (is_value ? cached_values : cached_keys) + (head * capacity + start + token) * dim;
    const float *norm = is_query ? query_norm : is_value ? value_norm : key_norm;
    float scale = 1.0f;
    if (norm) {
        float squares = 0.0f;
#pragma unroll 4
        for (int at = threadIdx.x % WARP; at < dim; at += WARP) squares += in[at] * in[at];
        scale = rsqrtf(warp_sum(squares) / dim + epsilon);
    }
    const auto normed = [&](int at) { return norm ? in[at] * scale * norm[at] : in[at]; };
    for (int at = threadIdx.x; at < dim; at += blockDim.x) {
        float value = normed(at);
        if (!is_value && at < 2 * pairs) {
            const bool is_second = by_halves ? at >= pairs : at % 2;
            const float2 turn = turns[token * pairs + (by_halves ? at % pairs : at / 2)];
            const int gap = by_halves ? pairs : 1;
            value = value * turn.x + (is_second ? normed(at - gap) : -normed(at + gap)) * turn.y;
        }
        out[at] = __float2half(fminf(fmaxf(value, -LARGEST_F16), LARGEST_F16));
    }
}

// Starts copying `columns` of the positions from `first` to shared memory. Those from `end` on become zeros.
__device__ __forceinline__ void start_tile(half *tile, const half *cached, int dim, int columns, int first, int end) {
    const int column = threadIdx.x % (CHUNK / 8) * 8;
    if (column >= columns) return;
#pragma unroll
    for (int row = threadIdx.x / (CHUNK / 8); row < TILE; row += 4 * WARP / (CHUNK / 8)) {
        const uint32_t to = __cvta_generic_to_shared(tile + row * PITCH + column);
        const half *from = cached + (size_t)min(first + row, end - 1) * dim + column;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(first + row < end ? 16 : 0));
    }
}

__device__ __forceinline__ void await_tiles() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

template <bool TRANSPOSED> __device__ __forceinline__ void load_matrices(uint32_t (&out)[4], const half *row) {
    const uint32_t from = __cvta_generic_to_shared(row);
    if (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3]) : "r"(from) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3]) : "r"(from) : "memory");
    }
}

// A 16 by 16 matrix times a 16 by 8 one.
__device__ __forceinline__ void multiply_add(float (&sums)[4], const uint32_t (&left)[4], uint32_t upper,
                                             uint32_t lower) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(upper), "r"(lower));
}

__device__ __forceinline__ uint32_t pack(float low, float high) {
    const half2 pair = __floats2half2_rn(low, high);
    return *reinterpret_cast<const uint32_t *>(&pair);
}

// For one KV head, a row is one of the query heads of one token, so a group reads the cache once.
// A block takes 64 rows (x), one chunk of one KV head's output (y), and one split of the positions (z).
// Each thread holds parts of two rows, eight apart. With one split `out` gets the result; with more, it
// gets for each the weighted values, the largest score and the sum of the weights.
extern "C" __global__ void __launch_bounds__(4 * WARP)
    attend(const half *__restrict__ queries, const half *__restrict__ keys, const half *__restrict__ values,
           float *__restrict__ out, int tokens, int heads, int kv_heads, int dim, int capacity, int start,
           int window, int first, int split_len, float scale) {
    __shared__ __align__(16) half key_tile[TILE * PITCH], value_tile[TILE * PITCH];
    const int lane = threadIdx.x % WARP, group = heads / kv_heads, rows = tokens * group;
    const int kv_head = blockIdx.y % kv_heads, out_first = blockIdx.y / kv_heads * CHUNK;
    const int out_columns = min(CHUNK, dim - out_first), pair = lane % 4 * 2;
    // Late rows see more, so they go first.
    const int block_row = (gridDim.x - 1 - blockIdx.x) * BLOCK_ROWS, warp_row = block_row + threadIdx.x / WARP * 16;
    const int split_first = first + blockIdx.z * split_len;
    const int begin = max(split_first, start + block_row / group + 1 - window);
    const int end = min(split_first + split_len, start + (min(block_row + BLOCK_ROWS, rows) - 1) / group + 1);
    keys += (size_t)kv_head * capacity * dim;
    values += (size_t)kv_head * capacity * dim + out_first;
    scale *= 1.442695f;

    int position[2];
    size_t slot[2];
#pragma unroll
    for (int r = 0; r < 2; r++) {
        const int row = min(warp_row + lane / 4 + 8 * r, rows - 1);
        position[r] = start + row / group;
        slot[r] = (size_t)(row / group) * heads + kv_head * group + row % group;
    }
    uint32_t query[CHUNK / 16][4], right[4];
    float mixed[CHUNK / 8][4] = {}, peak[2] = {NO_PEAK, NO_PEAK}, total[2] = {};
    for (int tile = begin; tile < end; tile += TILE) {
        float scores[TILE / 8][4] = {};
        for (int depth = 0; depth < dim; depth += CHUNK) {
            const int columns = min(CHUNK, dim - depth);
            __syncthreads();
            start_tile(key_tile, keys + depth, dim, columns, tile, end);
            if (depth == 0) start_tile(value_tile, values, dim, out_columns, tile, end);
            if (tile == begin || dim > CHUNK) {
#pragma unroll
                for (int k = 0; k < CHUNK / 16; k++) {
#pragma unroll
                    for (int part = 0; part < 4; part++) {
                        const half *at = queries + slot[part % 2] * dim + depth + 16 * k + part / 2 * 8 + pair;
                        if (16 * k < columns) query[k][part] = *reinterpret_cast<const uint32_t *>(at);
                    }
                }
            }
            await_tiles();
            if (warp_row >= rows) continue;
#pragma unroll
            for (int k = 0; k < CHUNK / 16; k++) {
                if (16 * k >= columns) break;
#pragma unroll
                for (int n = 0; n < TILE / 16; n++) {
                    const int row = 16 * n + lane / 16 * 8 + lane % 8;
                    load_matrices<false>(right, key_tile + row * PITCH + 16 * k + lane / 8 % 2 * 8);
                    multiply_add(scores[2 * n], query[k], right[0], right[1]);
                    multiply_add(scores[2 * n + 1], query[k], right[2], right[3]);
                }
            }
        }
        if (warp_row >= rows) continue;

#pragma unroll
        for (int r = 0; r < 2; r++) {
            const int last = min(position[r], end - 1), oldest = position[r] + 1 - window;
            float best = peak[r];
#pragma unroll
            for (int i = 0; i < TILE / 4; i++) {
                const int seen = tile + i / 2 * 8 + pair + i % 2;
                float &score = scores[i / 2][2 * r + i % 2];
                score = seen >= oldest && seen <= last ? score * scale : -INFINITY;
                best = fmaxf(best, score);
            }
            best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, 1));
            best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, 2));
            const float fade = exp2f(peak[r] - best);
            peak[r] = best;
            total[r] *= fade;
#pragma unroll
            for (int i = 0; i < TILE / 4; i++) {
                float &score = scores[i / 2][2 * r + i % 2];
                score = exp2f(score - best);
                total[r] += score;
            }
#pragma unroll
            for (int i = 0; i < CHUNK / 4; i++) mixed[i / 2][2 * r + i % 2] *= fade;
        }
#pragma unroll
        for (int k = 0; k < TILE / 16; k++) {
            const float(&near)[4] = scores[2 * k], (&far)[4] = scores[2 * k + 1];
            const uint32_t weights[4] = {pack(near[0], near[1]), pack(near[2], near[3]), pack(far[0], far[1]),
                                         pack(far[2], far[3])};
#pragma unroll
            for (int n = 0; n < CHUNK / 16; n++) {
                if (16 * n >= out_columns) break;
                load_matrices<true>(right, value_tile + (16 * k + lane % 16) * PITCH + 16 * n + lane / 16 * 8);
                multiply_add(mixed[2 * n], weights, right[0], right[1]);
                multiply_add(mixed[2 * n + 1], weights, right[2], right[3]);
            }
        }
    }

    const bool is_split = gridDim.z > 1;
#pragma unroll
    for (int r = 0; r < 2; r++) {
        total[r] += __shfl_xor_sync(ALL_LANES, total[r], 1);
        total[r] += __shfl_xor_sync(ALL_LANES, total[r], 2);
    }
#pragma unroll
    for (int r = 0; r < 2; r++) {
        if (warp_row + lane / 4 + 8 * r >= rows) continue;
        float *row = out + ((size_t)blockIdx.z * tokens * heads + slot[r]) * (is_split ? dim + 2 : dim);
        const float gain = is_split ? 1.0f : 1.0f / total[r];
#pragma unroll
        for (int n = 0; n < CHUNK / 8; n++) {
            const float2 result = {mixed[n][2 * r] * gain, mixed[n][2 * r + 1] * gain};
            if (8 * n < out_columns) *reinterpret_cast<float2 *>(row + out_first + 8 * n + pair) = result;
        }
        if (is_split && out_first == 0 && pair == 0) *reinterpret_cast<float2 *>(row + dim) = {peak[r], total[r]};
    }
}

// A block for each token and head.
extern "C" __global__ void merge_splits(const float *__restrict__ partials, float *__restrict__ out, int splits,
                                        int dim) {
    const size_t stride = (size_t)gridDim.x * (dim + 2);
    partials += (size_t)blockIdx.x * (dim + 2);
    float peak = NO_PEAK;
    for (int split = threadIdx.x % WARP; split < splits; split += WARP) {
        peak = fmaxf(peak, partials[split * stride + dim]);
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, distance));
    }
    for (int at = threadIdx.x; at < dim; at += blockDim.x) {
        float sum = 0.0f, total = 0.0f;
#pragma unroll 8
        for (int split = 0; split < splits; split++) {
            const float *partial = partials + split * stride;
            const float fade = exp2f(partial[dim] - peak);
            sum += fade * partial[at];
            total += fade * partial[dim + 1];
        }
        out[(size_t)blockIdx.x * dim + at] = sum / total;
    }
}
