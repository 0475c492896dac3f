// A map is placed on evidence, and not on what chance gives.
#include <string.h>

#include "image_fixture.h"
#include "object/image.h"
#include "placement/symbol_fit.h"

#define LINKED 0x100000
#define RUNNING 0x7700000
#define X86_PUSH 0x50
#define X86_RET 0xc3

// At uneven multiples of 16, so that no other offset fits.
static unsigned function_start(unsigned number)
{
    return 64 + 8 * number * (number + 1);
}

static void open_map(unsigned functions)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < functions; i++)
        g_string_append_printf(text, "%08x T f%u\n", LINKED + function_start(i), i);
    fixture_write("map", text->str);
    fixture_open("map");
}

static void make_page(CodePage *page, uint32_t id, unsigned functions)
{
    static uint8_t contents[5][PAGE_BYTES];
    *page = (CodePage){
        .id = id, .isa = ISA_X86_64, .paged = true, .address = RUNNING, .bytes = contents[id]};
    memset(contents[id], X86_PUSH, PAGE_BYTES);
    for (unsigned i = 0; i < functions; i++)
        contents[id][function_start(i) - 1] = X86_RET;
}

static bool is_named(const CodePage *page)
{
    Frame frame = {.address = RUNNING + function_start(1), .page = page->id};
    CodeName name;
    return image_set_name(fixture_set, &frame, &name) && name.depth > 0;
}

static void test_enough_functions_place_a_map(void **state)
{
    static CodePage page;
    open_map(20);
    make_page(&page, 1, 20);
    image_set_add_page(fixture_set, &page);
    assert_true(is_named(&page));
}

static void test_a_patched_page_counts_once(void **state)
{
    static CodePage versions[4];
    open_map(5);
    for (unsigned i = 0; i < G_N_ELEMENTS(versions); i++) {
        make_page(&versions[i], i + 1, 5);
        fixture_bytes(&versions[i])[PAGE_BYTES - 1] += i;
        image_set_add_page(fixture_set, &versions[i]);
        assert_false(is_named(&versions[i]));
    }
    fixture_assert_warning("could not be placed");
}

// In Linux's empty functions, any aligned symbol can land behind the opening nop.
static void test_a_page_of_stubs_proves_nothing(void **state)
{
    static const uint8_t stub[16] = {0x0f, 0x1f, 0x44, 0x00, 0x00, 0x31, 0xc0, X86_RET,
                                     0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00};
    static CodePage page;
    make_page(&page, 1, 0);
    for (unsigned at = 0; at < PAGE_BYTES; at += sizeof stub)
        memcpy(fixture_bytes(&page) + at, stub, sizeof stub);
    open_map(20);
    const Image *map = image_set_image(fixture_set, 0);
    SymbolFitter *fitter = symbol_fitter_new(image_code_map(map), image_symbols(map));
    PageShape *shape = page_shape_new(&page);
    for (unsigned shift = 0; shift < sizeof stub; shift++) {
        SymbolFit fit = symbol_fitter_weigh(fitter, shape, RUNNING - LINKED + shift);
        assert_true(fit.in_text && fit.evidence < 1);
    }
    page_shape_free(shape);
    symbol_fitter_free(fitter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_enough_functions_place_a_map),
        FIXTURE_TEST(test_a_patched_page_counts_once),
        FIXTURE_TEST(test_a_page_of_stubs_proves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
