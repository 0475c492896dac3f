#include "object/map/map_text.h"

#include <string.h>

#include "base/text.h"
#include "base/text_decoder.h"

#define FULL_DIGITS 8 // fewer are an address only at the start of a line
#define MIN_DIGITS 4
#define MAX_DIGITS 16
#define CLONE_NOTE " [clone "

// The length of a control character, or of the byte order mark of a file that was appended; else 0.
static size_t invisible_length(const uint8_t *bytes, size_t size)
{
    if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
        return 3;
    return bytes[0] < ' ' && !g_ascii_isspace(bytes[0]);
}

// What a terminal would show, with every line ended by a newline.
static char *plain_text(const uint8_t *bytes, size_t size)
{
    g_autoptr(TextDecoder) decoder = text_decoder_new();
    g_autoptr(GString) decoded = g_string_new(NULL);
    text_decoder_feed(decoder, bytes, size, decoded);
    text_strip_escapes(decoded);
    bytes = (const uint8_t *)decoded->str;
    size = decoded->len;
    GString *text = g_string_sized_new(size + 1);
    for (size_t i = 0; i < size;) {
        size_t skipped = invisible_length(bytes + i, size - i);
        if (skipped) {
            i += skipped;
        } else if (size - i >= 2 && memcmp(bytes + i, "\xc2\xa0", 2) == 0) {
            g_string_append_c(text, ' ');
            i += 2;
        } else {
            g_string_append_c(text, bytes[i] == '\r' ? '\n' : (char)bytes[i]);
            i++;
        }
    }
    g_string_append_c(text, '\n');
    return g_string_free(text, false);
}

// Takes a hex number and the blanks after it. Returns what follows, or NULL.
static char *take_number(char *text, unsigned min_digits, uint64_t *value)
{
    if (text[0] == '0' && g_ascii_tolower(text[1]) == 'x')
        text += 2;
    unsigned digits = 0;
    uint64_t number = 0;
    for (; digits < MAX_DIGITS && g_ascii_isxdigit(text[digits]); digits++)
        number = number << 4 | (unsigned)g_ascii_xdigit_value(text[digits]);
    size_t blanks = digits < min_digits ? 0 : strspn(text + digits, " \t");
    if (blanks == 0)
        return NULL;
    *value = number;
    return text + digits + blanks;
}

// Returns whether there was a last column such as "[ext4]".
static bool cut_module(char *name)
{
    char *open = strrchr(name, '[');
    if (!open || open == name || !g_ascii_isspace(open[-1]) || !g_str_has_suffix(open, "]") ||
        strpbrk(open, " :") || open[1] == ']')
        return false;
    *open = '\0';
    return true;
}

// Turns "f() [clone .cold]" into "f().cold", the form in which clones are known.
static void restore_clone_suffixes(char *name)
{
    char *to = strstr(name, CLONE_NOTE);
    if (!to)
        return;
    for (const char *from = to; *from;) {
        if (strncmp(from, CLONE_NOTE, strlen(CLONE_NOTE)) == 0)
            from += strlen(CLONE_NOTE);
        else if (*from++ != ']')
            *to++ = from[-1];
    }
    *to = '\0';
}

static bool parse_columns(char *text, unsigned min_digits, MapLine *line)
{
    *line = (MapLine){0};
    text = take_number(text, min_digits, &line->address);
    if (!text)
        return false;
    char *after_size = take_number(text, 2, &line->size);
    text = after_size ? after_size : text;
    if ((!g_ascii_isalpha(text[0]) && text[0] != '?') || !g_ascii_isspace(text[1]))
        return false;
    line->type = text[0];
    char *name = g_strstrip(text + 1);
    line->in_module = cut_module(name);
    name[strcspn(name, "\t")] = '\0'; // nm -l adds a source line
    restore_clone_suffixes(g_strchomp(name));
    line->name = name;
    return name[0] != '\0';
}

// A prompt, a log's time stamp or the file name of nm -A may come before the address.
static bool parse_line(char *text, MapLine *line)
{
    text += strspn(text, " \t");
    if (parse_columns(text, MIN_DIGITS, line))
        return true;
    for (; *text; text++) {
        if (!g_ascii_isalnum(text[0]) && parse_columns(text + 1, FULL_DIGITS, line))
            return true;
    }
    return false;
}

GArray *map_text_parse(const uint8_t *bytes, size_t size, GStringChunk *names)
{
    GArray *lines = g_array_new(false, false, sizeof(MapLine));
    g_autofree char *text = plain_text(bytes, size);
    for (char *start = text, *end; (end = strchr(start, '\n')); start = end + 1) {
        *end = '\0';
        MapLine line;
        if (!parse_line(start, &line))
            continue;
        line.name = g_string_chunk_insert(names, line.name);
        g_array_append_val(lines, line);
    }
    return lines;
}
