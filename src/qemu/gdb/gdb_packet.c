#include "qemu/gdb/gdb_packet.h"

#include <stdint.h>
#include <string.h>

#define ESCAPE '}'
#define ESCAPE_MASK 0x20
#define REPEAT '*'
#define REPEAT_BIAS 29
#define CHECKSUM_DIGITS 2

static uint8_t checksum(const char *bytes, size_t size)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += (uint8_t)bytes[i];
    return sum;
}

void gdb_packet_append(GString *wire, const char *payload)
{
    static const char digits[] = "0123456789abcdef";
    g_string_append_c(wire, '$');
    size_t start = wire->len;
    for (const char *next = payload; *next; next++) {
        bool special = *next == '$' || *next == '#' || *next == ESCAPE || *next == REPEAT;
        if (special)
            g_string_append_c(wire, ESCAPE);
        g_string_append_c(wire, (char)(special ? *next ^ ESCAPE_MASK : *next));
    }
    uint8_t sum = checksum(wire->str + start, wire->len - start);
    const char trailer[] = {'#', digits[sum >> 4], digits[sum & 15]};
    g_string_append_len(wire, trailer, sizeof trailer);
}

static bool expand(const char *body, size_t size, GString *payload)
{
    g_string_truncate(payload, 0);
    // Registers and memory come as plain digits, while the guest waits.
    if (!memchr(body, ESCAPE, size) && !memchr(body, REPEAT, size))
        return g_string_append_len(payload, body, (gssize)size)->len <= GDB_PACKET_MAX_BYTES;
    for (size_t i = 0; i < size && payload->len <= GDB_PACKET_MAX_BYTES; i++) {
        char byte = body[i];
        if (byte != ESCAPE && byte != REPEAT) {
            g_string_append_c(payload, byte);
            continue;
        }
        if (++i == size)
            return false;
        if (byte == ESCAPE) {
            g_string_append_c(payload, (char)(body[i] ^ ESCAPE_MASK));
            continue;
        }
        if (payload->len == 0 || !g_ascii_isprint(body[i]))
            return false;
        char repeated = payload->str[payload->len - 1];
        for (int left = body[i] - REPEAT_BIAS; left > 0; left--)
            g_string_append_c(payload, repeated);
    }
    return payload->len <= GDB_PACKET_MAX_BYTES;
}

GdbToken gdb_packet_decode(const char *wire, size_t size, size_t *used, GString *payload)
{
    *used = 0;
    if (size == 0)
        return GDB_INCOMPLETE;
    if (wire[0] == '+') {
        *used = 1;
        return GDB_ACK;
    }
    if (wire[0] != '$')
        return GDB_MALFORMED;
    const char *body = wire + 1;
    const char *end = memchr(body, '#', size - 1);
    if (!end)
        return size > 2 * GDB_PACKET_MAX_BYTES ? GDB_MALFORMED : GDB_INCOMPLETE;
    size_t body_size = (size_t)(end - body);
    size_t whole_size = 1 + body_size + 1 + CHECKSUM_DIGITS;
    if (size < whole_size)
        return GDB_INCOMPLETE;
    uint8_t sum;
    if (!gdb_hex_decode(end + 1, &sum, 1) || sum != checksum(body, body_size) ||
        !expand(body, body_size, payload))
        return GDB_MALFORMED;
    *used = whole_size;
    return GDB_PACKET;
}

bool gdb_hex_decode(const char *hex, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        int high = g_ascii_xdigit_value(hex[2 * i]);
        int low = high < 0 ? -1 : g_ascii_xdigit_value(hex[2 * i + 1]);
        if (low < 0)
            return false;
        ((uint8_t *)bytes)[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

bool gdb_hex_decode_text(const char *hex, GString *text)
{
    for (; *hex; hex += 2) {
        char byte;
        if (!gdb_hex_decode(hex, &byte, 1))
            return false;
        g_string_append_c(text, byte);
    }
    return true;
}
