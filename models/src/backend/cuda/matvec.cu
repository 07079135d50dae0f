// Quantized matrices times a few tokens. A decoding step is short enough for launches to dominate it, so
// one launch does the norm before, the rounding of the input, up to four matrices, and the gate or the
// residual sum after. Each block rounds the whole input for itself; then each team of
// 8, 16 or 32 lanes takes rows.
#include "common.cuh"

// As GGUF numbers them.
enum Type { Q4_0 = 2, Q5_0 = 6, Q8_0 = 8, Q4_K = 12, Q5_K = 13, Q6_K = 14 };

constexpr int THREADS = 1024;
constexpr int NOT_GATED = 3;
// Values that share an input scale.
constexpr int GROUP = 32;
constexpr uint32_t BYTES = 0x01010101;

// Two groups of a row that lie together in the file. A weight is `scale * code - offset`, with a signed code.
// Integer instructions bound the speed, so codes are left in the high bits of their bytes where that saves one.
struct Unit {
    uint32_t codes[2][8];
    // For each half of each group.
    float scales[2][2];
    float offsets[2];
    int groups[2];
};

// The rounded input in shared memory: for each token and group, two halves of codes, and its scale and sum.
struct Input {
    int4 *codes[2];
    float2 *factors;
    int groups;

    // The shuffle keeps the eight groups that neighbouring lanes read in different banks, for every type.
    __device__ int place(int token, int group) const { return token * groups + (group ^ (group >> 3 & 1) * 3); }
};

struct Matrix {
    const uint8_t *data;
    int type, rows, row_bytes;
};

template <int WORDS> __device__ __forceinline__ void load_aligned(const uint8_t *bytes, uint32_t (&out)[WORDS]) {
#pragma unroll
    for (int i = 0; i < WORDS; i += 4) {
        const uint4 words = __ldg(reinterpret_cast<const uint4 *>(bytes + 4 * i));
        out[i] = words.x, out[i + 1] = words.y, out[i + 2] = words.z, out[i + 3] = words.w;
    }
}

// From any even address. It reads up to eight bytes more, which candle's padding allows.
template <int WORDS> __device__ __forceinline__ void load_even(const uint8_t *bytes, uint32_t (&out)[WORDS]) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(bytes);
    uint32_t all[WORDS + 2];
#pragma unroll
    for (int i = 0; i < WORDS + 2; i += 2) {
        const uint2 pair = __ldg(reinterpret_cast<const uint2 *>((address & ~uintptr_t(7)) + 4 * i));
        all[i] = pair.x, all[i + 1] = pair.y;
    }
#pragma unroll
    for (int i = 0; i <= WORDS; i++) all[i] = address & 4 ? all[i + 1] : all[i];
#pragma unroll
    for (int i = 0; i < WORDS; i++) out[i] = __funnelshift_r(all[i], all[i + 1], (address & 2) * 8);
}

__device__ __forceinline__ uint32_t load_u16(const uint8_t *bytes) {
    return __ldg(reinterpret_cast<const uint16_t *>(bytes));
}

__device__ __forceinline__ float from_half(uint32_t bits) { return __half2float(__ushort_as_half(bits)); }

template <int TYPE> __device__ __forceinline__ Unit unpack(const uint8_t *row, unsigned index) {
    Unit unit;
    if constexpr (TYPE == Q4_K || TYPE == Q5_K) {
        const uint8_t *block = row + index / 4 * (TYPE == Q4_K ? 144 : 176);
        uint32_t head[4], low[8], fifth[8] = {};
        load_aligned(block, head);
        load_aligned(block + (TYPE == Q4_K ? 16 : 48) + index % 4 * 32, low);
        if (TYPE == Q5_K) load_aligned(block + 16, fifth);
        // Eight 6-bit scales and mins lie in twelve bytes. This brings our two of each to the low bytes.
        const uint32_t scales = index & 2 ? (head[3] & 15 * BYTES) | (head[1] >> 2 & 48 * BYTES) : head[1] & 63 * BYTES;
        const uint32_t mins = index & 2 ? (head[3] >> 4 & 15 * BYTES) | (head[2] >> 2 & 48 * BYTES) : head[2] & 63 * BYTES;
#pragma unroll
        for (int side = 0; side < 2; side++) {
#pragma unroll
            for (int i = 0; i < 8; i++) {
                unit.codes[side][i] = (low[i] >> 4 * side & 15 * BYTES) | (fifth[i] >> (index % 4 * 2 + side) & BYTES) << 4;
            }
            unit.scales[side][0] = from_half(head[0]) * (uint8_t)(scales >> index % 2 * 16 >> 8 * side);
            unit.offsets[side] = from_half(head[0] >> 16) * (uint8_t)(mins >> index % 2 * 16 >> 8 * side);
            unit.groups[side] = 2 * index + side;
        }
    } else if constexpr (TYPE == Q6_K) {
        const uint8_t *block = row + index / 4 * 210;
        uint32_t low[8], high[8];
        load_even(block + index % 4 * 32, low);
        load_even(block + 128 + (index & 2) * 16, high);
        const float scale = from_half(load_u16(block + 208)) / 4;
#pragma unroll
        for (int side = 0; side < 2; side++) {
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const uint32_t upper = high[i] << (6 - 4 * side - index % 2 * 2) & 0xc0 * BYTES;
                unit.codes[side][i] = (((side ? low[i] >> 2 : low[i] << 2) & 0x3c * BYTES) | upper) ^ 0x80 * BYTES;
            }
            const int part = (index & 2) * 2 + index % 2 + 2 * side;
            const uint32_t scales = load_u16(block + 192 + 2 * part);
            unit.scales[side][0] = scale * (int8_t)scales, unit.scales[side][1] = scale * (int8_t)(scales >> 8);
            unit.groups[side] = index / 4 * 8 + part;
        }
    } else {
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const uint8_t *block = row + (2 * index + side) * (TYPE == Q4_0 ? 18 : TYPE == Q5_0 ? 22 : 34);
            if constexpr (TYPE == Q8_0) {
                load_even(block + 2, unit.codes[side]);
            } else {
                uint32_t low[4];
                load_even(block + (TYPE == Q5_0 ? 6 : 2), low);
                const uint32_t fifth = TYPE == Q5_0 ? load_u16(block + 2) | load_u16(block + 4) << 16 : 0;
#pragma unroll
                for (int i = 0; i < 8; i++) {
                    const uint32_t nibbles = (i < 4 ? low[i] << 4 : low[i - 4]) & 0xf0 * BYTES;
                    // The product spreads four bits over the tops of four bytes.
                    const uint32_t upper = (fifth >> 4 * i & 15) * 0x10204080 & 0x80 * BYTES;
                    unit.codes[side][i] = (TYPE == Q5_0 ? nibbles >> 1 | upper : nibbles) ^ 0x80 * BYTES;
                }
            }
            unit.scales[side][0] = from_half(load_u16(block)) / (TYPE == Q4_0 ? 16 : TYPE == Q5_0 ? 8 : 1);
            unit.groups[side] = 2 * index + side;
        }
    }
    return unit;
}

__device__ __forceinline__ int dot(const uint32_t *codes, int4 input, int sum) {
    sum = __dp4a((int)codes[0], input.x, __dp4a((int)codes[1], input.y, sum));
    return __dp4a((int)codes[2], input.z, __dp4a((int)codes[3], input.w, sum));
}

template <int TYPE, int TOKENS>
__device__ __forceinline__ void add_row(const uint8_t *row, int columns, int team, Input input, float (&sums)[TOKENS]) {
#pragma unroll(TYPE == Q4_K && TOKENS == 1 ? 2 : 1)
    for (int index = threadIdx.x & (team - 1); index < columns / (2 * GROUP); index += team) {
        const Unit unit = unpack<TYPE>(row, index);
#pragma unroll
        for (int i = 0; i < 2 * TOKENS; i++) {
            const int side = i % 2, place = input.place(i / 2, unit.groups[side]);
            const float2 factors = input.factors[place];
            const int first = dot(unit.codes[side], input.codes[0][place], 0);
            const int second = dot(unit.codes[side] + 4, input.codes[1][place], TYPE == Q6_K ? 0 : first);
            const float *scales = unit.scales[side];
            sums[i / 2] += factors.x * (TYPE == Q6_K ? scales[0] * first + scales[1] * second : scales[0] * second);
            if (TYPE == Q4_K || TYPE == Q5_K) sums[i / 2] -= unit.offsets[side] * factors.y;
        }
    }
}

// Member `t` of the team returns the row's product with token `t`.
template <int TOKENS>
__device__ __forceinline__ float product(const uint8_t *row, int type, int columns, int team, Input input) {
    float sums[TOKENS] = {}, own = 0.0f;
    switch (type) {
    case Q4_K: add_row<Q4_K>(row, columns, team, input, sums); break;
    case Q5_K: add_row<Q5_K>(row, columns, team, input, sums); break;
    case Q6_K: add_row<Q6_K>(row, columns, team, input, sums); break;
    case Q4_0: add_row<Q4_0>(row, columns, team, input, sums); break;
    case Q5_0: add_row<Q5_0>(row, columns, team, input, sums); break;
    default: add_row<Q8_0>(row, columns, team, input, sums);
    }
#pragma unroll
    for (int token = 0; token < TOKENS; token++) {
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            if (distance < team) sums[token] += __shfl_xor_sync(ALL_LANES, sums[token], distance);
        }
        if ((threadIdx.x & (team - 1)) == token) own = sums[token];
    }
    return own;
}

// Rounds one token's values, times the norm's weights. Returns this warp's part of their sum of squares.
__device__ __forceinline__ float round_input(const float *values, const float *norm, int columns, Input input,
                                             int token) {
    float squares = 0.0f;
    for (int at = threadIdx.x; at - threadIdx.x % WARP < columns / 4; at += THREADS) {
        const bool is_inside = at < columns / 4;
        const float4 raw = is_inside ? reinterpret_cast<const float4 *>(values)[at] : float4{};
        const float4 weights = is_inside && norm ? reinterpret_cast<const float4 *>(norm)[at] : float4{1, 1, 1, 1};
        const float four[4] = {raw.x * weights.x, raw.y * weights.y, raw.z * weights.z, raw.w * weights.w};
        squares += raw.x * raw.x + raw.y * raw.y + raw.z * raw.z + raw.w * raw.w;
        float peak = fmaxf(fmaxf(fabsf(four[0]), fabsf(four[1])), fmaxf(fabsf(four[2]), fabsf(four[3])));
        for (int distance = 1; distance < 8; distance *= 2) peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, distance));
        const float gain = peak > 1e-30f ? __fdividef(127.0f, peak) : 0.0f;
        uint32_t word = 0;
#pragma unroll
        for (int i = 0; i < 4; i++) word |= (__float2int_rn(four[i] * gain) & 255u) << 8 * i;
        int sum = __dp4a((int)word, (int)BYTES, 0);
        for (int distance = 1; distance < 8; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
        if (is_inside) {
            const int place = input.place(token, at / 8);
            reinterpret_cast<uint32_t *>((at & 4 ? input.codes[1] : input.codes[0]) + place)[at % 4] = word;
            if (at % 8 == 0) input.factors[place] = {peak * (1.0f / 127), peak * (1.0f / 127) * sum};
        }
    }
    return warp_sum(squares);
}

// Without `chosen`, `out` gets each matrix's `[tokens, rows]` in turn. With it, each matrix is a stack of
// experts, and each block row is a route: it takes its expert to one row of the input, which `repeats`
// routes share. If gated, the first matrix gates the second, and there is one result.
template <int TOKENS>
__device__ __forceinline__ void matvec(const float *values, const float *norm, const float *residual,
                                       const uint32_t *chosen, float *out, const Matrix (&matrices)[4], int tokens,
                                       int columns, int repeats, int team, int activation, float epsilon) {
    extern __shared__ int4 shared[];
    __shared__ float squares[TOKENS][THREADS / WARP];
    const int lane = threadIdx.x % WARP, groups = (columns / GROUP + 15) & ~15;
    const int plane = TOKENS * groups;
    const Input input = {{shared, shared + plane}, reinterpret_cast<float2 *>(shared + 2 * plane), groups};
    const bool is_gated = activation != NOT_GATED;
    const int all_rows = matrices[0].rows + (is_gated ? 0 : matrices[1].rows + matrices[2].rows + matrices[3].rows);
    const size_t expert = chosen ? chosen[blockIdx.y] : 0;
    values += (size_t)(blockIdx.y / repeats) * columns;
    out += (size_t)blockIdx.y * all_rows;

    // Which matrix a row of the whole lies in, and where that starts.
    const auto locate = [&](int row, int side, Matrix &matrix, int &first) {
        matrix = side ? matrices[1] : matrices[0], first = 0;
#pragma unroll
        for (int next = 1; next < 4; next++) {
            if (row >= first + matrix.rows) first += matrix.rows, matrix = matrices[next];
        }
        return matrix.data + (expert * matrix.rows + row - first) * matrix.row_bytes;
    };
    Matrix matrix;
    int first;
    const int member = lane & (team - 1), teams = WARP / team, own = lane / team;
    const int warp_row = (threadIdx.x / WARP * gridDim.x + blockIdx.x) * teams, stride = THREADS / WARP * gridDim.x * teams;
    // The first rows come from memory while the input is rounded.
    for (int side = 0; side <= is_gated && warp_row + own < all_rows; side++) {
        const uint8_t *bytes = locate(warp_row + own, side, matrix, first);
        for (int at = member * 64; at < matrix.row_bytes; at += team * 64) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"(bytes + at));
        }
    }
#pragma unroll
    for (int token = 0; token < TOKENS; token++) {
        const float part = round_input(values + min(token, tokens - 1) * columns, norm, columns, input, token);
        if (lane == 0) squares[token][threadIdx.x / WARP] = part;
    }
    __syncthreads();
    float scale = 1.0f;
#pragma unroll
    for (int token = 0; token < TOKENS; token++) {
        const float total = warp_sum(squares[token][lane]);
        if (norm && member == token) scale = rsqrtf(total / columns + epsilon);
    }

    for (int start = warp_row; start < all_rows; start += stride) {
        // A team past the end repeats the last row, since every lane must join the shuffles.
        const int row = min(start + own, all_rows - 1);
        float result = 0.0f;
#pragma unroll 1
        for (int side = 0; side <= is_gated; side++) {
            const uint8_t *bytes = locate(row, side, matrix, first);
            const float value = scale * product<TOKENS>(bytes, matrix.type, columns, team, input);
            result = side ? activate(result, activation) * value : value;
        }
        const size_t at = (size_t)first * tokens + member * matrix.rows + row - first;
        if (member < tokens && row == start + own) out[at] = residual ? residual[at] + result : result;
    }
}

#define DECLARE(n) const uint8_t *data##n, int type##n, int rows##n, int row_bytes##n
#define MATRIX(n) {data##n, type##n, rows##n, row_bytes##n}
#define KERNEL(TOKENS)                                                                                                 \
    extern "C" __global__ void __launch_bounds__(THREADS)                                                              \
        matvec##TOKENS(const float *values, const float *norm, const float *residual, const uint32_t *chosen,          \
                       float *out, int tokens, int columns, int repeats, int team, int activation, float epsilon,      \
                       DECLARE(0), DECLARE(1), DECLARE(2), DECLARE(3)) {                                               \
        const Matrix matrices[4] = {MATRIX(0), MATRIX(1), MATRIX(2), MATRIX(3)};                                       \
        matvec<TOKENS>(values, norm, residual, chosen, out, matrices, tokens, columns, repeats, team, activation,      \
                       epsilon);                                                                                       \
    }

KERNEL(1)
KERNEL(2)
KERNEL(4)
