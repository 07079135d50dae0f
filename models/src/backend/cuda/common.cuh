#pragma once
#include <cuda_fp16.h>
#include <stdint.h>

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ __forceinline__ float warp_sum(float value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

__device__ __forceinline__ float logistic(float x) { return 1.0f / (1.0f + __expf(-x)); }

// In the order of the Rust `Activation`.
enum Activation { SILU, GELU, SIGMOID };

__device__ __forceinline__ float activate(float x, int activation) {
    const float argument = activation == GELU ? x * (1.5957692f + 0.07135482f * x * x) : x;
    return logistic(argument) * (activation == SIGMOID ? 1.0f : x);
}
