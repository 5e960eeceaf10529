/* The simulated GPUs' memory. The host cannot touch its addresses, and no address is used twice. */
#pragma once

#include <cstddef>
#include <cstdint>

constexpr int DEVICES = 2;

enum class access_kind : uint8_t { READ, WRITE, ATOMIC };

/* It starts unwritten. */
uint64_t device_allocate(int device, size_t bytes);
void device_release(uint64_t address, size_t bytes);

/* -1 for the host's. */
int device_of(uint64_t address);

/* Where the bytes are kept. It is a fault if any is not allocated on this device, or is read unwritten. */
char *device_bytes(int device, uint64_t address, size_t bytes, access_kind kind);

/* A copy may take unwritten bytes with it. They stay unwritten on a device, and are garbage on the host. */
void device_copy(uint64_t to, uint64_t from, size_t bytes);
