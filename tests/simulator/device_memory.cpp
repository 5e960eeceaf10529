#include "device_memory.h"

#include "kernel.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace {

constexpr size_t DEVICE_SPAN = size_t{1} << 37, PAGE = 4096;
constexpr int GARBAGE = 0xFF;
enum byte_state : uint8_t { UNALLOCATED, UNWRITTEN, WRITTEN };

char *reserve(int protection) {
    void *start =
        mmap(nullptr, DEVICES * DEVICE_SPAN, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        std::abort();
    return static_cast<char *>(start);
}

const uint64_t FIRST_ADDRESS = reinterpret_cast<uint64_t>(reserve(PROT_NONE));
char *const CONTENTS = reserve(PROT_READ | PROT_WRITE);
char *const STATES = reserve(PROT_READ | PROT_WRITE);

size_t whole_pages(size_t bytes) {
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

char *side_of_copy(uint64_t address, size_t bytes) {
    if (device_of(address) < 0)
        return reinterpret_cast<char *>(address); // NOLINT(performance-no-int-to-ptr)
    if (std::memchr(STATES + (address - FIRST_ADDRESS), UNALLOCATED, bytes))
        throw fault("a copy reaches outside its allocation");
    return CONTENTS + (address - FIRST_ADDRESS);
}

} // namespace

uint64_t device_allocate(int device, size_t bytes) {
    static std::array<size_t, DEVICES> used;
    const size_t at = device * DEVICE_SPAN + used[device] + PAGE;
    used[device] += PAGE + whole_pages(bytes);
    std::memset(CONTENTS + at, GARBAGE, bytes);
    std::memset(STATES + at, UNWRITTEN, bytes);
    return FIRST_ADDRESS + at;
}

void device_release(uint64_t address, size_t bytes) {
    for (char *start : {CONTENTS, STATES})
        madvise(start + (address - FIRST_ADDRESS), whole_pages(bytes), MADV_DONTNEED);
}

int device_of(uint64_t address) {
    const uint64_t device = (address - FIRST_ADDRESS) / DEVICE_SPAN;
    return device < DEVICES ? static_cast<int>(device) : -1;
}

char *device_bytes(int device, uint64_t address, size_t bytes, access_kind kind) {
    if (device_of(address) != device)
        throw fault(device_of(address) < 0 ? "the address is the host's" : "the address is another device's");
    char *states = STATES + (address - FIRST_ADDRESS);
    for (char *state = states; state < states + bytes; state++) {
        if (*state == WRITTEN)
            continue;
        if (*state == UNALLOCATED)
            throw fault("the address is outside its allocation");
        if (kind != access_kind::WRITE)
            throw fault("it reads what nothing has written");
        *state = WRITTEN;
    }
    return CONTENTS + (address - FIRST_ADDRESS);
}

void device_copy(uint64_t to, uint64_t from, size_t bytes) {
    std::memmove(side_of_copy(to, bytes), side_of_copy(from, bytes), bytes);
    if (device_of(to) >= 0 && device_of(from) >= 0)
        std::memmove(STATES + (to - FIRST_ADDRESS), STATES + (from - FIRST_ADDRESS), bytes);
    else if (device_of(to) >= 0)
        std::memset(STATES + (to - FIRST_ADDRESS), WRITTEN, bytes);
}
