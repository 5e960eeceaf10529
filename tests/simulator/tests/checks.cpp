/* The simulator knows all of the build's instructions, and finds each fault that it claims to find. */
#include "../device_memory.h"
#include "../kernel.h"

#include <cstring>
#include <iostream>

namespace {

constexpr int THREADS = 64;

/* Each starts with the thread's number in %t, its offset in %o, and its word of a new allocation at %a. */
struct example {
    const char *code, *finding;
};

const std::array EXAMPLES{
    example{"st.global.u32 [%a], %t; ld.global.u32 %x, [%a];", ""},
    example{"st.global.u32 [%a+4], %t;", "outside its allocation"},
    example{"st.global.u32 [%a+-4], %t;", "outside its allocation"},
    example{"st.global.u32 [%a+2], %t;", "misaligned"},
    example{"st.global.u32 [%o+4096], %t;", "the host's"},
    example{"ld.global.u32 %x, [%a];", "nothing has written"},
    example{"st.shared.u32 [%o], %t; bar.sync 0; ld.shared.u32 %x, [tile];", ""},
    example{"st.shared.u32 [%o], %t; ld.shared.u32 %x, [tile+252];", "race"},
    example{"st.shared.u32 [%o], %t; bar.sync 0; ld.shared.u32 %x, [tile]; st.shared.u32 [%o], %t;", "race"},
    example{"st.shared.u32 [%o], %t; bar.sync 0; atom.shared.add.u32 %x, [tile], 1;", ""},
    example{"ld.shared.u32 %x, [%o];", "nothing has written"},
    example{"st.shared.u32 [%o+4], %t;", "outside its array"},
    example{"setp.lt.s32 %p, %t, 40; @%p bar.sync 0;", "same barrier"},
    example{"div.u32 %x, 1, %t;", "by zero"},
    example{"div.approx.f32 %x, %t, %t;", "not known"},
};

std::string finding_of(const char *code) {
    const std::string start =
        ".entry example(\n.param .align 8 .b8 given[8]\n)\n.shared .align 4 .b8 tile[256];"
        "mov.u32 %t, %tid.x; mul.wide.u32 %o, %t, 4; ld.param.u64 %a, [given];"
        "add.s64 %a, %a, %o;";
    const uint64_t address = device_allocate(0, THREADS * sizeof(uint32_t));
    std::vector<char> params(sizeof address);
    std::memcpy(params.data(), &address, sizeof address);
    try {
        kernel program = decode_kernel(start + code + "ret;");
        run_kernel(program, params, 0, 1, THREADS);
    } catch (const fault &cause) {
        return cause.what();
    }
    return "";
}

} // namespace

int main() try {
    int failures = 0;
    for (const auto &[code, expected] : EXAMPLES) {
        const std::string found = finding_of(code);
        if (found.empty() == !*expected && found.find(expected) != std::string::npos)
            continue;
        std::cerr << code << " gave \"" << found << "\", not \"" << expected << "\"\n";
        failures++;
    }
    const auto kernels = read_kernels(RAYFIT_PTX_FOLDER);
    for (const auto &[name, text] : kernels)
        decode_kernel(text);
    return failures || kernels.empty();
} catch (const std::exception &cause) {
    std::cerr << cause.what() << "\n";
    return 1;
}
