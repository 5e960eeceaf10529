/* A kernel's PTX, decoded for the simulator, and the state on which its instructions act. */
#pragma once

#include "counts.h"

#include <array>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

constexpr int WARP_THREADS = 32;
constexpr uint32_t WHOLE_WARP = ~0U;

/* What a GPU would refuse, or would get wrong without a word. */
struct fault : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/* One register of each thread of a warp. */
using lanes = std::array<uint64_t, WARP_THREADS>;

/* A generic address has its space in its top byte. */
enum class space : uint8_t { GLOBAL, PARAM, LOCAL, SHARED, GENERIC };
constexpr int SPACE_SHIFT = 56;

struct warp;
struct instruction;
using operation = void (*)(warp &, const instruction &, uint32_t threads);

enum class flow : uint8_t { NEXT, BRANCH, BARRIER, RETURN };

/* Constants and special registers are registers too. */
enum : uint8_t { NO_GUARD, THREAD_REGISTER, BLOCK_REGISTER, SPECIAL_REGISTERS };

struct instruction {
    operation run = nullptr;
    flow then = flow::NEXT;
    space memory = space::GENERIC;
    bool guard_is_negated = false;
    int guard = NO_GUARD;
    int target = 0;              /* of a branch */
    std::array<int, 5> values{}; /* the registers of the operands that are not an address, in their order */
    int value_count = 0;
    int address = 0; /* a register */
    int64_t offset = 0;
};

struct kernel {
    std::string name;
    std::vector<instruction> code;
    std::vector<std::string> texts; /* of the instructions */
    std::vector<std::pair<int, uint64_t>> constants;
    int registers = SPECIAL_REGISTERS;
    size_t param_bytes = 0, local_bytes = 0, shared_bytes = 0;
    kernel_counts counts{};
};

/* Who has used a word of shared memory. A phase lies between two barriers, and they count from 1. */
struct shared_use {
    static constexpr int SEVERAL = -1;
    int written = 0, writer = 0, read = 0, reader = 0;
    bool was_atomic = false;
};

struct block {
    kernel &program;
    const std::vector<char> &params;
    int device;
    int phase = 1;
    std::vector<char> local{}, shared{};
    std::vector<shared_use> uses{};
};

struct warp {
    block &owner;
    int first_thread;
    lanes *registers;
};

/* The text of each kernel in a folder of PTX files, by its name, for one of the architectures. */
std::map<std::string, std::string> read_kernels(const std::string &folder);

/* An instruction that is not known is a fault. */
kernel decode_kernel(const std::string &text);

/* From the words of an instruction's name, as in {"add", "rn", "f32"}. NULL if it is not known. */
operation find_arithmetic(const std::vector<std::string> &all);
operation find_access(const std::vector<std::string> &words);

void run_kernel(kernel &program, const std::vector<char> &params, int device, unsigned blocks,
                unsigned threads);
