#include "image_fixture.h"

#include <glib/gstdio.h>

#include "object/elf/elf_load.h"
#include "object/synthetic_name.h"

ImageSet *fixture_set;

static char *folder;
static GPtrArray *allocations;
static uint32_t last_page_id;

static void *keep(void *allocation)
{
    g_ptr_array_add(allocations, allocation);
    return allocation;
}

int fixture_set_up(void **state)
{
    allocations = g_ptr_array_new_with_free_func(g_free);
    fixture_set = image_set_new();
    folder = keep(g_dir_make_tmp("qprof-image-XXXXXX", NULL));
    return folder ? g_chdir(folder) : -1;
}

int fixture_tear_down(void **state)
{
    image_set_free(fixture_set);
    int status = g_chdir("/");
    g_autofree char *quoted = g_shell_quote(folder);
    fixture_run("rm -r %s", quoted);
    g_ptr_array_unref(allocations);
    return status;
}

void fixture_open(const char *spec)
{
    image_set_free(fixture_set);
    fixture_set = image_set_new();
    g_autoptr(GError) error = NULL;
    if (!image_set_add_file(fixture_set, spec, false, &error))
        fail_msg("%s", error->message);
}

void fixture_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

const char *fixture_run(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    char *output = NULL;
    int status = 0;
    g_autoptr(GError) error = NULL;
    if (!g_spawn_command_line_sync(command, &output, NULL, &status, &error) ||
        !g_spawn_check_wait_status(status, &error))
        fail_msg("%s: %s", command, error->message);
    return keep(output);
}

void fixture_build(const char *output, const char *sources_and_flags)
{
    fixture_run("clang --target=x86_64-linux-gnu -O2 -ffreestanding -nostdlib -static -fuse-ld=lld "
                "-Wl,--build-id=none -Wno-unused-command-line-argument -o %s %s",
                output, sources_and_flags);
}

uint64_t fixture_symbol(const char *path, const char *symbol)
{
    g_auto(GStrv) lines = g_strsplit(fixture_run("nm %s", path), "\n", -1);
    g_autofree char *ending = g_strconcat(" ", symbol, NULL);
    for (char **line = lines; *line; line++) {
        if (g_str_has_suffix(*line, ending))
            return g_ascii_strtoull(*line, NULL, 16);
    }
    fail_msg("%s has no symbol %s", path, symbol);
    return 0;
}

static CodePage *page_of(const Loaded *loaded, uint64_t file_address)
{
    uint64_t index = (file_address + loaded->offset - loaded->pages[0].address) / PAGE_BYTES;
    assert_true(index < loaded->page_count);
    return &loaded->pages[index];
}

uint8_t *fixture_byte(Loaded *loaded, uint64_t file_address)
{
    return &fixture_bytes(
        page_of(loaded, file_address))[PAGE_OFFSET(file_address + loaded->offset)];
}

Loaded *fixture_load(const char *path, uint64_t offset, uint64_t space)
{
    g_autoptr(ElfFile) file = elf_load(path, NULL);
    assert_non_null(file);
    const ElfSection *text = elf_file_find(file, ".text");
    size_t size = 0;
    const uint8_t *bytes = elf_file_contents(file, text, &size);
    uint64_t start = text->address + offset;

    Loaded *loaded = keep(g_new(Loaded, 1));
    loaded->offset = offset;
    loaded->page_count = (PAGE_OFFSET(start) + size + PAGE_BYTES - 1) / PAGE_BYTES;
    loaded->pages = keep(g_new(CodePage, loaded->page_count));
    g_autoptr(GRand) noise = g_rand_new_with_seed(1);
    for (size_t i = 0; i < loaded->page_count; i++) {
        CodePage *page = &loaded->pages[i];
        *page = (CodePage){.id = ++last_page_id,
                           .first_pc = i == 0 ? PAGE_OFFSET(start) : 0,
                           .isa = ISA_X86_64,
                           .user = space != 0,
                           .paged = true,
                           .address = PAGE_START(start) + i * PAGE_BYTES,
                           .space = space,
                           .bytes = keep(g_malloc(PAGE_BYTES))};
        for (size_t at = 0; at < PAGE_BYTES; at++)
            fixture_bytes(page)[at] = g_rand_int(noise);
    }
    for (size_t at = 0; at < size; at++)
        *fixture_byte(loaded, text->address + at) = bytes[at];
    return loaded;
}

void fixture_add_pages(Loaded *loaded)
{
    for (size_t i = 0; i < loaded->page_count; i++)
        image_set_add_page(fixture_set, &loaded->pages[i]);
}

Frame fixture_frame(const Loaded *loaded, uint64_t file_address)
{
    return (Frame){.address = file_address + loaded->offset,
                   .page = page_of(loaded, file_address)->id};
}

const char *fixture_function(const Loaded *loaded, uint64_t file_address)
{
    Frame frame = fixture_frame(loaded, file_address);
    CodeName name;
    if (!image_set_name(fixture_set, &frame, &name) || name.depth == 0)
        return "";
    const char *function = name.frames[name.depth - 1].function;
    return name_is_synthetic(function, name.function_start) ? "" : function;
}

void fixture_assert_warning(const char *words)
{
    g_auto(GStrv) warnings = image_set_finish(fixture_set);
    g_autofree char *all = g_strjoinv("\n", warnings);
    if (g_strv_length(warnings) != (words != NULL) || (words && !strstr(all, words)))
        fail_msg("expected '%s' but the warnings are '%s'", words ? words : "", all);
}
