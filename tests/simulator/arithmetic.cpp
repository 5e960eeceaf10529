/* The instructions that act on registers alone, as NVIDIA's PTX manual defines them. */
#include "lanes.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace {

using words = std::vector<std::string>;

/* A GPU keeps no payload in an FP32 NaN. */
template <class T> T as_computed(T value) {
    if constexpr (std::is_same_v<T, float>)
        return std::isnan(value) ? from_bits<float>(0x7FFFFFFF) : value;
    return value;
}

/* The operation that writes `formula` of up to four operands of type T. */
template <class T, class F> operation computing(F /*formula*/) {
    return [](warp &w, const instruction &in, uint32_t threads) {
        const auto operand = [&](int n) { return w.registers[in.values[n]].data(); };
        uint64_t *const to = operand(0), *const a = operand(1), *const b = operand(2), *const c = operand(3),
                        *const d = operand(4);
        for_each_thread(threads, [=](int i) {
            to[i] = to_bits(as_computed(
                F{}(from_bits<T>(a[i]), from_bits<T>(b[i]), from_bits<T>(c[i]), from_bits<T>(d[i]))));
        });
    };
}

#define FORMULA(type, expression)                                                                 \
    computing<type>([]([[maybe_unused]] type a, [[maybe_unused]] type b, [[maybe_unused]] type c, \
                       [[maybe_unused]] type d) { return expression; })
#define CASE(word, type, expression) \
    if (name == (word))              \
    return FORMULA(type, expression)

template <class T> operation float_operation(const std::string &name) {
    CASE("add.rn", T, a + b);
    CASE("sub.rn", T, a - b);
    CASE("mul.rn", T, a * b);
    CASE("div.rn", T, a / b);
    CASE("fma.rn", T, std::fma(a, b, c));
    CASE("rcp.rn", T, 1 / a);
    CASE("sqrt.rn", T, std::sqrt(a));
    CASE("neg", T, -a);
    CASE("abs", T, std::abs(a));
    CASE("copysign", T, std::copysign(b, a));
    CASE("setp.num", T, !std::isunordered(a, b));
    CASE("setp.nan", T, std::isunordered(a, b));
    CASE("setp.ne", T, std::islessgreater(a, b));
    CASE("setp.equ", T, !std::islessgreater(a, b));
    CASE("setp.neu", T, a != b);
    CASE("setp.ltu", T, !(a >= b));
    CASE("setp.leu", T, !(a > b));
    CASE("setp.gtu", T, !(a <= b));
    CASE("setp.geu", T, !(a < b));
    return nullptr;
}

template <class T> T divisor(T value) {
    if (value == 0)
        throw fault("it divides by zero");
    return value;
}

template <class T> T shifted_right(T value, uint32_t count) {
    constexpr uint32_t LAST = 8 * sizeof(T) - 1;
    return count > LAST ? static_cast<T>(value >> LAST >> 1) : static_cast<T>(value >> count);
}

uint64_t low_bits(uint64_t count) {
    return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0};
}

/* Registers have 64 bits, of which a narrower type reads the lowest. So what wraps around needs no type. */
template <class T> operation integer_operation(const std::string &name) {
    using wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
    CASE("add", uint64_t, a + b);
    CASE("sub", uint64_t, a - b);
    CASE("neg", uint64_t, -a);
    CASE("mul.lo", uint64_t, a * b);
    CASE("mad.lo", uint64_t, (a * b) + c);
    CASE("and", uint64_t, a & b);
    CASE("or", uint64_t, a | b);
    CASE("xor", uint64_t, a ^ b);
    CASE("not", uint64_t, ~a);
    CASE("shl", uint64_t, static_cast<uint32_t>(b) < 64 ? a << static_cast<uint32_t>(b) : 0);
    CASE("shr", uint64_t, shifted_right(static_cast<T>(a), b));
    CASE("bfi", uint64_t, b ^ ((b ^ (a << (c & 63))) & (low_bits(d & 255) << (c & 63))));
    CASE("mul.wide", T, to_bits(a) * to_bits(b));
    CASE("mad.wide", uint64_t, (to_bits(static_cast<T>(a)) * to_bits(static_cast<T>(b))) + c);
    CASE("mul.hi", T, static_cast<T>((wide{a} * wide{b}) >> (8 * sizeof(T))));
    CASE("div", T, a / divisor(b));
    CASE("rem", T, a % divisor(b));
    CASE("min", T, std::min(a, b));
    CASE("max", T, std::max(a, b));
    CASE("abs", T, a > 0 ? to_bits(a) : -to_bits(a));
    CASE("setp.ne", T, a != b);
    return nullptr;
}

template <class T> operation comparison(const std::string &name) {
    CASE("setp.eq", T, a == b);
    CASE("setp.lt", T, a < b);
    CASE("setp.le", T, a <= b);
    CASE("setp.gt", T, a > b);
    CASE("setp.ge", T, a >= b);
    return nullptr;
}

/* NaN gives 0 from FP32 to a narrow integer, and otherwise the highest bit alone. */
template <class I, class T> I saturated(T whole) {
    using limits = std::numeric_limits<I>;
    if (std::isnan(whole))
        return sizeof(T) == 4 && sizeof(I) < 8 ? 0 : static_cast<I>(uint64_t{1} << (8 * sizeof(I) - 1));
    if (whole >= static_cast<T>(limits::max()))
        return limits::max();
    return whole <= static_cast<T>(limits::min()) ? limits::min() : static_cast<I>(whole);
}

template <class To, class From> operation conversion(const std::string &name) {
    if constexpr (std::is_integral_v<From> || (std::is_floating_point_v<To> && !std::is_same_v<To, From>)) {
        return name == "cvt" || name == "cvt.rn" ? FORMULA(From, static_cast<To>(a)) : nullptr;
    } else if constexpr (std::is_integral_v<To>) {
        CASE("cvt.rzi", From, saturated<To>(std::trunc(a)));
        CASE("cvt.rmi", From, saturated<To>(std::floor(a)));
        CASE("cvt.rpi", From, saturated<To>(std::ceil(a)));
    } else {
        CASE("cvt.rzi", From, std::trunc(a));
        CASE("cvt.rmi", From, std::floor(a));
        CASE("cvt.rpi", From, std::ceil(a));
    }
    return nullptr;
}

uint32_t permuted_bytes(uint32_t low, uint32_t high, uint32_t choices) {
    const uint64_t both = uint64_t{high} << 32 | low;
    uint32_t result = 0;
    for (int i = 0; i < 4; i++) {
        const uint32_t choice = choices >> 4 * i, byte = both >> 8 * (choice & 7) & 255;
        result |= (choice & 8 ? 255 * (byte >> 7) : byte) << 8 * i;
    }
    return result;
}

void unpack(warp &w, const instruction &in, uint32_t threads) {
    for_each_thread(threads, [&](int i) {
        const uint64_t both = w.registers[in.values[2]][i];
        w.registers[in.values[0]][i] = both;
        w.registers[in.values[1]][i] = both >> 32;
    });
}

void active_threads(warp &w, const instruction &in, uint32_t threads) {
    for_each_thread(threads, [&](int i) { w.registers[in.values[0]][i] = threads; });
}

void least_of_threads(warp &w, const instruction &in, uint32_t threads) {
    int32_t least = std::numeric_limits<int32_t>::max();
    for_each_thread(threads, [&](int i) {
        if (from_bits<uint32_t>(w.registers[in.values[2]][i]) != threads)
            throw fault("not all threads of its mask are there");
        least = std::min(least, from_bits<int32_t>(w.registers[in.values[1]][i]));
    });
    for_each_thread(threads, [&](int i) { w.registers[in.values[0]][i] = to_bits(least); });
}

constexpr uint64_t tag_of(space memory) {
    return static_cast<uint64_t>(memory) << SPACE_SHIFT;
}

/* The decoder calls the two forms of mov that have a pair `pack` and `unpack`. */
operation untyped_operation(const std::string &name) {
    CASE("mov", uint64_t, a);
    CASE("selp", uint64_t, c & 1 ? a : b);
    CASE("pack", uint32_t, uint64_t{b} << 32 | a);
    CASE("prmt", uint32_t, permuted_bytes(a, b, c));
    CASE("cvta.global", uint64_t, a);
    CASE("cvta.to.global", uint64_t, a);
    CASE("cvta.param", uint64_t, a + tag_of(space::PARAM));
    CASE("cvta.local", uint64_t, a + tag_of(space::LOCAL));
    CASE("cvta.to.local", uint64_t, a - tag_of(space::LOCAL));
    CASE("cvta.shared", uint64_t, a + tag_of(space::SHARED));
    CASE("cvta.to.shared", uint64_t, a - tag_of(space::SHARED));
    if (name == "activemask")
        return active_threads;
    return name == "unpack" ? unpack : nullptr;
}

} // namespace

operation find_arithmetic(const words &all) {
    if (all == words{"redux", "sync", "min", "s32"})
        return least_of_threads;
    const size_t types = all[0] == "cvt" ? 2 : 1;
    if (all.size() <= types)
        return nullptr;
    std::string name = all[0];
    for (size_t i = 1; i < all.size() - types; i++)
        name += "." + all[i];
    if (types == 2)
        return with_number(all[all.size() - 2], [&]<class To>(To) {
            return with_number(all.back(), [&]<class From>(From) { return conversion<To, From>(name); });
        });
    if (const operation found = untyped_operation(name))
        return found;
    /* A predicate is the lowest bit of its register. */
    if (all.back() == "pred")
        return integer_operation<uint64_t>(name);
    if (const operation found = with_number(all.back(), [&]<class T>(T) { return comparison<T>(name); }))
        return found;
    if (all.back()[0] == 'f')
        return with_float(all.back(), [&]<class T>(T) { return float_operation<T>(name); });
    return with_integer(all.back(), [&]<class T>(T) { return integer_operation<T>(name); });
}
