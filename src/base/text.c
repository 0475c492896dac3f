#include "base/text.h"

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

char *text_shell_word(const char *text)
{
    bool plain = !text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/.,:=_+-@")];
    return plain && *text ? g_strdup(text) : g_shell_quote(text);
}

char *text_printable_word(const char *text)
{
    g_autofree char *printable = text_printable(text);
    return text_shell_word(printable);
}

// ECMA-48: ESC [ runs to a final byte, ESC ] to BEL or ESC \, and any other to its first letter.
static EscapeState after_escape_byte(EscapeState state, unsigned char byte)
{
    if (state == ESCAPE_STRING)
        return byte == '\a' ? ESCAPE_NONE : state;
    if (state == ESCAPE_PARAMETERS)
        return byte >= '@' ? ESCAPE_NONE : state;
    if (byte == '[')
        return ESCAPE_PARAMETERS;
    if (byte == ']')
        return ESCAPE_STRING;
    return byte < '0' ? state : ESCAPE_NONE;
}

bool text_in_escape(EscapeState *state, char byte)
{
    if (byte == '\n' || byte == '\r')
        *state = ESCAPE_NONE;
    bool inside = byte == '\033' || *state != ESCAPE_NONE;
    if (inside)
        *state = byte == '\033' ? ESCAPE_BEGUN : after_escape_byte(*state, (unsigned char)byte);
    return inside;
}

void text_strip_escapes(GString *text)
{
    EscapeState state = ESCAPE_NONE;
    size_t kept = 0;
    for (size_t i = 0; i < text->len; i++) {
        if (!text_in_escape(&state, text->str[i]))
            text->str[kept++] = text->str[i];
    }
    g_string_truncate(text, kept);
}
