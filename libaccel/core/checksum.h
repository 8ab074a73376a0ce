#ifndef ACCEL_CORE_CHECKSUM_H
#define ACCEL_CORE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* The CRC-32 of zlib and PNG. `crc` is that of the bytes before these, or 0. */
uint32_t checksum(uint32_t crc, const uint8_t *bytes, size_t count);

#endif
