/* CRC-32, for model files and the program cache. zlib's crc32() gives the same values, but is not
 * used, so that installing from source needs only a C compiler. */
#ifndef ACCEL_CORE_CHECKSUM_H
#define ACCEL_CORE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Extends a CRC with `count` more bytes. `crc` is the CRC of the bytes before these, or 0. */
uint32_t checksum(uint32_t crc, const uint8_t *bytes, size_t count);

#endif
