/* What the operations share: typed views of registers, and the choice of a template by a type's name. */
#pragma once

#include "kernel.h"

#include <cstring>
#include <type_traits>

template <class T> T from_bits(uint64_t bits) {
    if constexpr (std::is_integral_v<T>)
        return static_cast<T>(bits);
    const std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> own = bits;
    T value;
    std::memcpy(&value, &own, sizeof value);
    return value;
}

/* A signed value is extended, as when it is loaded into a wider register. */
template <class T> uint64_t to_bits(T value) {
    if constexpr (std::is_integral_v<T>)
        return static_cast<uint64_t>(value);
    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return bits;
}

template <class F> void for_each_thread(uint32_t threads, F act) {
    if (threads != WHOLE_WARP) {
        for (; threads; threads &= threads - 1)
            act(__builtin_ctz(threads));
        return;
    }
    for (int lane = 0; lane < WARP_THREADS; lane++)
        act(lane);
}

/* Calls `choose` with a zero of the type. */
template <class F> operation with_integer(const std::string &type, F choose) {
    if (type == "u8" || type == "b8")
        return choose(uint8_t{});
    if (type == "u16" || type == "b16")
        return choose(uint16_t{});
    if (type == "u32" || type == "b32")
        return choose(uint32_t{});
    if (type == "u64" || type == "b64")
        return choose(uint64_t{});
    if (type == "s8")
        return choose(int8_t{});
    if (type == "s16")
        return choose(int16_t{});
    if (type == "s32")
        return choose(int32_t{});
    return type == "s64" ? choose(int64_t{}) : nullptr;
}

template <class F> operation with_float(const std::string &type, F choose) {
    if (type == "f32")
        return choose(float{});
    return type == "f64" ? choose(double{}) : nullptr;
}

template <class F> operation with_number(const std::string &type, F choose) {
    return type[0] == 'f' ? with_float(type, choose) : with_integer(type, choose);
}
