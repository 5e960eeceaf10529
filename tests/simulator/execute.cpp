/* Runs a launch: its blocks in a shuffled order, a block's warps in turn from barrier to barrier, and a
   warp's threads in step. Where those have parted, the ones at the earliest instruction go first, so they
   meet again. */
#include "lanes.h"

#include <algorithm>
#include <climits>

namespace {

/* Threads of a warp that are at one instruction. */
struct group {
    int at;
    uint32_t threads;
};

/* Where the threads of a block have stopped: at one barrier, or at the end. */
constexpr int NOT_YET = -1, ENDED = -2;

/* The groups are kept in falling order. */
void add_group(std::vector<group> &groups, group added) {
    if (!added.threads)
        return;
    auto place = groups.end();
    while (place != groups.begin() && place[-1].at < added.at)
        --place;
    if (place != groups.begin() && place[-1].at == added.at)
        place[-1].threads |= added.threads;
    else
        groups.insert(place, added);
}

uint32_t passing_guard(const warp &w, const instruction &in, uint32_t threads) {
    if (in.guard == NO_GUARD)
        return threads;
    uint32_t set = 0;
    for (int lane = 0; lane < WARP_THREADS; lane++)
        set |= static_cast<uint32_t>(w.registers[in.guard][lane] & 1) << lane;
    return threads & (in.guard_is_negated ? ~set : set);
}

void note_stop(int &stop, int place) {
    if (stop != NOT_YET && stop != place)
        throw fault("not all threads of the block reach the same barrier");
    stop = place;
}

/* Until its first branch, barrier or end, or until it meets the next group. */
void run_group(warp &w, group &g, std::vector<group> &others, int &stop) {
    kernel &program = w.owner.program;
    for (const int meeting = others.empty() ? INT_MAX : others.back().at; g.at != meeting; g.at++) {
        const instruction &in = program.code[g.at];
        const uint32_t acting = passing_guard(w, in, g.threads);
        program.counts.instructions += __builtin_popcount(g.threads);
        program.counts.issues++;
        if (!acting)
            continue;
        if (in.then == flow::NEXT) {
            in.run(w, in, acting);
            continue;
        }
        if (in.then == flow::BRANCH)
            add_group(others, {in.target, acting});
        else
            note_stop(stop, in.then == flow::BARRIER ? g.at : ENDED);
        g = {g.at + 1, g.threads & ~acting};
        break;
    }
    add_group(others, g);
}

void run_warp(warp w, int first, int &stop) {
    static std::vector<group> groups;
    for (groups = {{first, WHOLE_WARP}}; !groups.empty();) {
        group g = groups.back();
        groups.pop_back();
        try {
            run_group(w, g, groups, stop);
        } catch (const fault &cause) {
            throw fault(w.owner.program.name + ": " + cause.what() + ", at" + w.owner.program.texts[g.at]);
        }
    }
}

/* Above any count of blocks or warps, so that its multiples visit each of them once. */
constexpr uint64_t LARGE_PRIME = 4294967311;

uint64_t shuffled(uint64_t turn, uint64_t count) {
    return (turn + 1) * (LARGE_PRIME % count) % count;
}

} // namespace

void run_kernel(kernel &program, const std::vector<char> &params, int device, unsigned blocks,
                unsigned threads) {
    const size_t warps = threads / WARP_THREADS, pitch = program.registers;
    static std::vector<lanes> registers;
    registers.resize(std::max(registers.size(), warps * pitch));
    for (size_t w = 0; w < warps; w++) {
        for (const auto &[number, value] : program.constants)
            registers[w * pitch + number].fill(value);
        for (int lane = 0; lane < WARP_THREADS; lane++)
            registers[w * pitch + THREAD_REGISTER][lane] = w * WARP_THREADS + lane;
    }
    block b{program, params, device};
    b.local.assign(threads * program.local_bytes, -1);
    b.shared.resize(program.shared_bytes);
    program.counts.launches++;
    program.counts.blocks += blocks;
    for (unsigned turn = 0; turn < blocks; turn++) {
        b.uses.assign((program.shared_bytes + 3) / 4, {});
        for (size_t w = 0; w < warps; w++)
            registers[w * pitch + BLOCK_REGISTER].fill(shuffled(turn, blocks));
        for (int first = 0, stop = NOT_YET; stop != ENDED; first = stop + 1, b.phase++) {
            stop = NOT_YET;
            for (size_t i = 0, w = 0; i < warps; i++) {
                w = shuffled(i + turn, warps);
                run_warp({b, static_cast<int>(w) * WARP_THREADS, &registers[w * pitch]}, first, stop);
            }
        }
    }
}
