/* Loads, stores and atomics, with their checks and their counts. */
#include "device_memory.h"
#include "lanes.h"

#include <algorithm>

namespace {

constexpr int LINE_SHIFT = 7;
constexpr size_t WORD_BYTES = 4;

/* Two threads race if they use a word in one phase, unless both read it or both are atomic. */
void use_shared_word(shared_use &use, int phase, int thread, access_kind kind) {
    const bool is_atomic = kind == access_kind::ATOMIC;
    if (kind != access_kind::WRITE && !use.written)
        throw fault("it reads shared memory that nothing has written");
    const bool follows_write = use.written == phase && use.writer != thread;
    const bool follows_read = use.read == phase && use.reader != thread;
    if ((follows_write && !(is_atomic && use.was_atomic)) || (follows_read && kind != access_kind::READ))
        throw fault("two threads race for a word of shared memory");
    if (kind == access_kind::READ) {
        use.reader = follows_read ? shared_use::SEVERAL : thread;
        use.read = phase;
        return;
    }
    use.was_atomic = is_atomic && (use.written != phase || use.was_atomic);
    use.writer = follows_write ? shared_use::SEVERAL : thread;
    use.written = phase;
}

void check_within(uint64_t address, size_t bytes, size_t limit) {
    if (address > limit || bytes > limit - address)
        throw fault("the address is outside its array");
}

struct place {
    space memory;
    uint64_t address;
};

place place_of(const warp &w, const instruction &in, int lane) {
    const uint64_t address = w.registers[in.address][lane] + in.offset, tag = address >> SPACE_SHIFT;
    if (in.memory == space::SHARED)
        return {in.memory, static_cast<uint32_t>(address)};
    if (in.memory != space::GENERIC)
        return {in.memory, address};
    if (tag >= static_cast<uint64_t>(space::GENERIC))
        return {space::GLOBAL, address};
    return {static_cast<space>(tag), address - (tag << SPACE_SHIFT)};
}

inline char *reach(const warp &w, place at, int lane, size_t bytes, access_kind kind) {
    block &b = w.owner;
    const int thread = w.first_thread + lane;
    if (at.address & (bytes - 1))
        throw fault("the address is misaligned");
    if (at.memory == space::GLOBAL)
        return device_bytes(b.device, at.address, bytes, kind);
    if (at.memory == space::LOCAL) {
        check_within(at.address, bytes, b.program.local_bytes);
        return &b.local[thread * b.program.local_bytes + at.address];
    }
    if (at.memory == space::PARAM) {
        check_within(at.address, bytes, kind == access_kind::READ ? b.params.size() : 0);
        return const_cast<char *>(&b.params[at.address]);
    }
    check_within(at.address, bytes, b.shared.size());
    for (uint64_t at_word = at.address; at_word < at.address + bytes; at_word += WORD_BYTES)
        use_shared_word(b.uses[at_word / WORD_BYTES], b.phase, thread, kind);
    return &b.shared[at.address];
}

template <class T> void load(warp &w, const instruction &in, uint32_t threads) {
    lanes lines;
    uint64_t *last_line = lines.data();
    for_each_thread(threads, [&](int lane) {
        const place at = place_of(w, in, lane);
        const char *from = reach(w, at, lane, in.value_count * sizeof(T), access_kind::READ);
        for (int n = 0; n < in.value_count; n++) {
            T value;
            std::memcpy(&value, from + n * sizeof value, sizeof value);
            w.registers[in.values[n]][lane] = to_bits(value);
        }
        const uint64_t line = at.address >> LINE_SHIFT;
        if (at.memory == space::GLOBAL && std::find(lines.data(), last_line, line) == last_line)
            *last_line++ = line;
    });
    w.owner.program.counts.loads += last_line != lines.data();
    w.owner.program.counts.lines += last_line - lines.data();
}

template <class T> void store(warp &w, const instruction &in, uint32_t threads) {
    for_each_thread(threads, [&](int lane) {
        char *to = reach(w, place_of(w, in, lane), lane, in.value_count * sizeof(T), access_kind::WRITE);
        for (int n = 0; n < in.value_count; n++)
            std::memcpy(to + n * sizeof(T), &w.registers[in.values[n]][lane], sizeof(T));
    });
}

template <class T, bool IS_MAXIMUM> void atomic(warp &w, const instruction &in, uint32_t threads) {
    for_each_thread(threads, [&](int lane) {
        const place at = place_of(w, in, lane);
        char *bytes = reach(w, at, lane, sizeof(T), access_kind::ATOMIC);
        T old;
        std::memcpy(&old, bytes, sizeof old);
        const T given = from_bits<T>(w.registers[in.values[1]][lane]);
        const uint64_t result = IS_MAXIMUM ? to_bits(std::max(old, given)) : to_bits(old) + to_bits(given);
        std::memcpy(bytes, &result, sizeof old);
        w.registers[in.values[0]][lane] = to_bits(old);
        w.owner.program.counts.global_atomics += at.memory == space::GLOBAL;
    });
}

} // namespace

operation find_access(const std::vector<std::string> &words) {
    if (words[0] == "ld")
        return with_number(words.back(), []<class T>(T) -> operation { return load<T>; });
    if (words[0] == "st")
        return with_number(words.back(), []<class T>(T) -> operation { return store<T>; });
    if (words[0] == "atom" && words[words.size() - 2] == "add")
        return with_integer(words.back(), []<class T>(T) -> operation { return atomic<T, false>; });
    if (words[0] == "atom" && words[words.size() - 2] == "max")
        return with_integer(words.back(), []<class T>(T) -> operation { return atomic<T, true>; });
    return nullptr;
}
