// Operations on each token's row by itself: gates, and the routing of experts.
#include "common.cuh"

extern "C" __global__ void gate(const float *gates, const float *values, float *out, int len, int activation) {
    const int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < len) out[at] = values[at] * activate(gates[at], activation);
}

// Orders experts by score, then by lower number, so that no two tie.
__device__ __forceinline__ unsigned long long rank(float score, int expert) {
    const uint32_t bits = __float_as_uint(score);
    return (unsigned long long)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | (uint32_t)(0x7fffffff - expert);
}

// A warp for each token picks its best experts, and weighs them by a softmax over their scores.
extern "C" __global__ void route(const float *scores, const float *scales, uint32_t *chosen, float *weights,
                                 int experts, int used) {
    scores += (size_t)blockIdx.x * experts;
    chosen += blockIdx.x * used;
    weights += blockIdx.x * used;
    unsigned long long previous = ~0ull;
    float peak = 0.0f, total = 0.0f;
    for (int place = 0; place < used; place++) {
        unsigned long long best = 0;
        for (int expert = threadIdx.x; expert < experts; expert += WARP) {
            const unsigned long long candidate = rank(scores[expert], expert);
            if (candidate < previous) best = max(best, candidate);
        }
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            best = max(best, __shfl_xor_sync(ALL_LANES, best, distance));
        }
        previous = best;
        const int expert = 0x7fffffff - (uint32_t)best;
        if (place == 0) peak = scores[expert];
        const float weight = __expf(scores[expert] - peak);
        total += weight;
        if (threadIdx.x == place % WARP) {
            chosen[place] = expert;
            weights[place] = weight * scales[expert];
        }
    }
    for (int place = threadIdx.x; place < used; place += WARP) weights[place] /= total;
}

extern "C" __global__ void combine(const float *outputs, const float *weights, float *out, int used, int width) {
    const size_t token = blockIdx.x;
    const int column = blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= width) return;
    float sum = 0.0f;
    for (size_t route = token * used; route < (token + 1) * used; route++) {
        sum += weights[route] * outputs[route * width + column];
    }
    out[token * width + column] = sum;
}
