#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cursor.h"

#define OVER(literal) cursor_over(literal, sizeof(literal) - 1)

static void fixed_integers_are_little_endian(void **state)
{
    Cursor cursor = OVER("\x01\x02\x03\x04\x05\x06\x07\xfe\xff\0\0\0\0\0\0\0\x80");
    assert_int_equal(cursor_u8(&cursor), 1);
    assert_int_equal(cursor_u16(&cursor), 0x0302);
    assert_int_equal(cursor_u32(&cursor), 0x07060504);
    assert_int_equal(cursor_signed(&cursor, 2), -2);
    assert_int_equal(cursor_signed(&cursor, 8), INT64_MIN);
    assert_false(cursor.failed);
    assert_int_equal(cursor_left(&cursor), 0);
}

static void leb128_covers_64_bits(void **state)
{
    Cursor cursor = OVER("\xb9\x64"
                         "\xff\x7e"
                         "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
                         "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f");
    assert_int_equal(cursor_uleb(&cursor), 12857);
    assert_int_equal(cursor_sleb(&cursor), -129);
    assert_int_equal(cursor_uleb(&cursor), UINT64_MAX);
    assert_int_equal(cursor_sleb(&cursor), INT64_MIN);
    assert_false(cursor.failed);
}

static void malformed_values_fail(void **state)
{
    Cursor cursors[] = {OVER("\x81"),      OVER("\x81\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
                        OVER("\x05"),      OVER("abc"),
                        OVER("123456789"), cursor_over(NULL, 0)};
    assert_int_equal(cursor_uleb(&cursors[0]), 0);
    assert_int_equal(cursor_uleb(&cursors[1]), 0);
    assert_int_equal(cursor_uleb_below(&cursors[2], 5), 0);
    assert_string_equal(cursor_string(&cursors[3]), "");
    assert_int_equal(cursor_unsigned(&cursors[4], 9), 0);
    assert_string_equal(cursor_string(&cursors[5]), "");
    for (size_t i = 0; i < sizeof cursors / sizeof *cursors; i++)
        assert_true(cursors[i].failed);
}

static void failure_sticks(void **state)
{
    Cursor cursor = OVER("abc");
    assert_null(cursor_bytes(&cursor, UINT64_MAX));
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor_take(&cursor, 0).failed);
}

static void a_part_has_its_own_bounds(void **state)
{
    Cursor whole = OVER("ab\0cd");
    Cursor part = cursor_take(&whole, 4);
    assert_string_equal(cursor_string(&part), "ab");
    assert_int_equal(cursor_u16(&part), 0);
    assert_true(part.failed);
    assert_int_equal(cursor_u8(&whole), 'd');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_integers_are_little_endian),
        cmocka_unit_test(leb128_covers_64_bits),
        cmocka_unit_test(malformed_values_fail),
        cmocka_unit_test(failure_sticks),
        cmocka_unit_test(a_part_has_its_own_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
