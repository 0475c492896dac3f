#include "cmd/common/page_output.h"

#include <stdio.h>
#include <string.h>

#include "cmd/common/command.h"
#include "cmd/common/result_file.h"
#include "host/browser.h"
#include "recording/format.h"

#define DEFAULT_PATH "qprof.html"

const Option page_output_options[] = {
    {"output", 'o', OPTION_FIELD(PageOutput, path), "FILE",
     "Where to write the page (default: " DEFAULT_PATH "); - for standard output", PATH_OF_FILE},
    {"open", 0, OPTION_FIELD(PageOutput, open), NULL, "Open the page with $BROWSER or xdg-open"},
    {NULL},
};

static const char *output_path(const PageOutput *output)
{
    return output->path ? output->path : DEFAULT_PATH;
}

static bool is_recording(const char *path)
{
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    char magic[FORMAT_MAGIC_BYTES];
    bool matches =
        fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, FORMAT_MAGIC, sizeof magic) == 0;
    fclose(file);
    return matches;
}

bool page_output_check(const PageOutput *output, GError **error)
{
    const char *path = output_path(output);
    if (g_str_equal(path, "-"))
        return !output->open ||
               error_set(error, ERROR_USAGE, "--open needs a file; leave out `-o -`");
    return !is_recording(path) ||
           error_set(error, ERROR_USAGE,
                     "%s is a recording, which the page would replace; choose another file with -o",
                     path);
}

bool page_output_write(const PageOutput *output, const GString *page, GError **error)
{
    const char *path = output_path(output);
    if (g_str_equal(path, "-")) {
        fwrite(page->str, 1, page->len, stdout);
        return true;
    }
    ResultFile file;
    if (!result_file_open(&file, path, error))
        return false;
    fwrite(page->str, 1, page->len, file.stream);
    if (!result_file_close(&file, error))
        return false;
    command_note("wrote %s (%.1f MB)", path, (double)page->len / 1e6);
    return !output->open || browser_open(path, error);
}
