// The input is what a gdbstub sends. It also serves as a payload, which must survive the framing.
#include "qemu/gdb/gdb_packet.h"

#include "target.h"

static void decode_hex(const char *hex)
{
    uint64_t word;
    g_autoptr(GString) text = g_string_new(NULL);
    gdb_hex_decode(hex, &word, sizeof word);
    gdb_hex_decode_text(hex, text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    size_t used = 0;
    for (size_t at = 0; at < size; at += used) {
        GdbToken token = gdb_packet_decode((const char *)data + at, size - at, &used, payload);
        if (token == GDB_INCOMPLETE || token == GDB_MALFORMED)
            break;
        g_assert_true(used > 0 && used <= size - at);
        decode_hex(payload->str);
    }

    g_autofree char *text = input_text(data, size);
    g_autoptr(GString) wire = g_string_new(NULL);
    decode_hex(text);
    gdb_packet_append(wire, text);
    g_assert_cmpint(gdb_packet_decode(wire->str, wire->len, &used, payload), ==, GDB_PACKET);
    g_assert_cmpstr(payload->str, ==, text);
    return 0;
}
