#include "base/text.h"

#include <glib.h>
#include <stdbool.h>

static bool steers_terminal(gunichar character)
{
    return g_unichar_iscntrl(character) || (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static char *escape(const char *text, bool keep_line_feeds)
{
    GString *safe = g_string_new(NULL);
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        bool valid = g_unichar_validate(character);
        const char *next = valid ? g_utf8_next_char(text) : text + 1;
        bool kept = valid && (!steers_terminal(character) || (keep_line_feeds && *text == '\n'));
        for (; text < next; text++) {
            if (kept)
                g_string_append_c(safe, *text);
            else
                g_string_append_printf(safe, "\\x%02x", (unsigned char)*text);
        }
    }
    return g_string_free(safe, false);
}

char *text_printable(const char *text)
{
    return escape(text, false);
}

char *text_printable_lines(const char *text)
{
    return escape(text, true);
}
