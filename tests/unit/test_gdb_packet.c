#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "qemu/gdb/gdb_packet.h"

// Frames a body as it is, without escaping.
static GdbToken decode_body(const char *body, GString *payload)
{
    unsigned sum = 0;
    for (const char *next = body; *next; next++)
        sum += (uint8_t)*next;
    g_autofree char *wire = g_strdup_printf("$%s#%02x", body, sum % 256);
    size_t used;
    return gdb_packet_decode(wire, strlen(wire), &used, payload);
}

static void frames_with_a_checksum(void **state)
{
    g_autoptr(GString) wire = g_string_new(NULL);
    gdb_packet_append(wire, "g");
    gdb_packet_append(wire, "vCont?");
    assert_string_equal(wire->str, "$g#67$vCont?#49");
}

static void special_bytes_survive_and_no_prefix_is_a_packet(void **state)
{
    g_autoptr(GString) wire = g_string_new(NULL);
    g_autoptr(GString) payload = g_string_new(NULL);
    gdb_packet_append(wire, "a$b#c}d*e");
    size_t size = wire->len;
    size_t used;
    for (size_t cut = 0; cut < size; cut++) {
        g_autofree char *prefix = g_memdup2(wire->str, cut);
        assert_int_equal(gdb_packet_decode(prefix, cut, &used, payload), GDB_INCOMPLETE);
    }
    g_string_append(wire, "+");
    assert_int_equal(gdb_packet_decode(wire->str, wire->len, &used, payload), GDB_PACKET);
    assert_int_equal(used, size);
    assert_string_equal(payload->str, "a$b#c}d*e");
    assert_int_equal(gdb_packet_decode(wire->str + size, 1, &used, payload), GDB_ACK);
}

static void expands_runs(void **state)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    assert_int_equal(decode_body("10* 2", payload), GDB_PACKET);
    assert_string_equal(payload->str, "100002");
}

static void refuses_what_is_malformed(void **state)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    const char *wires[] = {"$g#68", "$g#6x", "-", "{\"QMP\": {}}"};
    size_t used;
    for (size_t i = 0; i < G_N_ELEMENTS(wires); i++)
        assert_int_equal(gdb_packet_decode(wires[i], strlen(wires[i]), &used, payload),
                         GDB_MALFORMED);
    const char *bodies[] = {"*!", "a*", "a}", "a*\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(bodies); i++)
        assert_int_equal(decode_body(bodies[i], payload), GDB_MALFORMED);
}

static void refuses_what_is_too_long(void **state)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    g_autoptr(GString) runs = g_string_new("0");
    while (runs->len < GDB_PACKET_MAX_BYTES / 8)
        g_string_append(runs, "*~");
    assert_int_equal(decode_body(runs->str, payload), GDB_MALFORMED);
    g_autofree char *endless = g_strnfill(3 * GDB_PACKET_MAX_BYTES, '$');
    size_t used;
    assert_int_equal(gdb_packet_decode(endless, strlen(endless), &used, payload), GDB_MALFORMED);
}

static void decodes_hex_within_its_text(void **state)
{
    uint8_t bytes[2];
    assert_true(gdb_hex_decode("0aFf", bytes, 2));
    assert_memory_equal(bytes, "\x0a\xff", 2);
    assert_false(gdb_hex_decode("E14", bytes, 2));
    assert_false(gdb_hex_decode("", bytes, 1));
    g_autoptr(GString) text = g_string_new(NULL);
    assert_true(gdb_hex_decode_text("4f4b", text));
    assert_string_equal(text->str, "OK");
    assert_false(gdb_hex_decode_text("4f4", text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_with_a_checksum),
        cmocka_unit_test(special_bytes_survive_and_no_prefix_is_a_packet),
        cmocka_unit_test(expands_runs),
        cmocka_unit_test(refuses_what_is_malformed),
        cmocka_unit_test(refuses_what_is_too_long),
        cmocka_unit_test(decodes_hex_within_its_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
