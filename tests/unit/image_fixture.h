// For the tests of src/image: builds ELF files in a scratch folder, and pretends that they ran.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "placement/image_set.h"

// Each test runs in an empty folder of its own, with an empty fixture_set.
int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

extern ImageSet *fixture_set;

// Starts over with an empty set, and adds this file to it.
void fixture_open(const char *spec);

void fixture_write(const char *path, const char *text);

// Runs a command, without a shell, and returns its output, which lives until the test ends.
const char *fixture_run(const char *format, ...) G_GNUC_PRINTF(1, 2);

// Compiles and links a freestanding x86-64 program. Later flags override the defaults.
void fixture_build(const char *output, const char *sources_and_flags);

// A symbol's address, according to nm.
uint64_t fixture_symbol(const char *path, const char *symbol);

// Guest memory that holds one loaded file. It lives until the test ends.
typedef struct {
    uint64_t offset;
    CodePage *pages;
    size_t page_count;
} Loaded;

// Those of a page that a test has made, for it to change.
static inline uint8_t *fixture_bytes(const CodePage *page)
{
    return (uint8_t *)page->bytes;
}

// Loads the file's .text, with noise all around it. A `space` other than 0 makes it user code.
Loaded *fixture_load(const char *path, uint64_t offset, uint64_t space);

// The loaded byte with this address in the file.
uint8_t *fixture_byte(Loaded *loaded, uint64_t file_address);

void fixture_add_pages(Loaded *loaded);
Frame fixture_frame(const Loaded *loaded, uint64_t file_address);

// The real function at this address in the file, or "" if no symbol is there.
const char *fixture_function(const Loaded *loaded, uint64_t file_address);

// Asserts that image_set_finish() gives one warning, which holds `words`; with NULL, none.
void fixture_assert_warning(const char *words);
