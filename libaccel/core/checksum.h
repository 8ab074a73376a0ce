/* Checksums of bytes. */
#ifndef ACCEL_CORE_CHECKSUM_H
#define ACCEL_CORE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Extends a CRC-32 with `count` more bytes. `crc` is the CRC of the bytes before these, or 0. It is
 * for model files and the program cache. zlib's crc32() gives the same values, but is not used, so
 * that installing from source needs only a C compiler. */
uint32_t checksum(uint32_t crc, const uint8_t *bytes, size_t count);

/* A 64-bit hash, for noticing that data in memory has changed. It is not cryptographic, and
 * trailing zero bytes may not change it, so hash the size separately if that can vary. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

#endif
