#include "view/pasted_text.h"

#include <string.h>

#define MIN_BARE_DIGITS 8 // among other text, a shorter number needs its 0x
#define MAX_DIGITS 16

static void mention_clear(void *mention)
{
    g_free(((Mention *)mention)->function);
}

GArray *mentions_new(void)
{
    GArray *mentions = g_array_new(false, false, sizeof(Mention));
    g_array_set_clear_func(mentions, mention_clear);
    return mentions;
}

// A copy without colour codes and NULs, which serial logs are full of.
static char *plain_copy(const char *line, size_t length)
{
    GString *plain = g_string_sized_new(length);
    for (size_t i = 0; i < length; i++) {
        if (line[i] == '\033' && i + 1 < length && line[i + 1] == '[') {
            for (i += 2; i < length && !g_ascii_isalpha(line[i]);)
                i++;
        } else {
            g_string_append_c(plain, line[i] ? line[i] : ' ');
        }
    }
    return g_string_free(plain, false);
}

static bool is_word_character(char character)
{
    return g_ascii_isalnum(character) || character == '_';
}

static bool has_hex_prefix(const char *text)
{
    return text[0] == '0' && g_ascii_tolower(text[1]) == 'x';
}

// Returns the end of the hex number that is the whole word at `text`, or NULL.
// Digits may be grouped, as in 0xffff_8000 or ffff8000`00100000.
static const char *take_number(const char *text, uint64_t *number, unsigned *digits)
{
    *number = 0;
    *digits = 0;
    for (text += has_hex_prefix(text) ? 2 : 0; g_ascii_isxdigit(*text); text++) {
        *number = *number << 4 | (unsigned)g_ascii_xdigit_value(*text);
        ++*digits;
        text += (text[1] == '_' || text[1] == '`') && g_ascii_isxdigit(text[2]);
    }
    return *digits > 0 && *digits <= MAX_DIGITS && !is_word_character(*text) ? text : NULL;
}

// Returns the end of the `function+0xOFFSET[/0xSIZE]` at `text`, or NULL.
static const char *take_function(const char *text, Mention *mention)
{
    const char *plus = text;
    while (is_word_character(*plus) || *plus == '.' || *plus == '$')
        plus++;
    if (g_ascii_isdigit(*text) || *plus != '+' || !has_hex_prefix(plus + 1))
        return NULL;
    unsigned digits = 0;
    const char *end = take_number(plus + 1, &mention->number, &digits);
    if (end && *end == '/')
        end = take_number(end + 1, &mention->size, &digits);
    if (end)
        mention->function = g_strndup(text, plus - text);
    return end;
}

static bool is_pc_label(const char *word, size_t length)
{
    static const char *const labels[] = {"rip", "eip",  "ip",   "pc",      "elr",
                                         "epc", "sepc", "mepc", "elr_el1", "elr_el2"};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        if (strlen(labels[i]) == length && g_ascii_strncasecmp(word, labels[i], length) == 0)
            return true;
    }
    return false;
}

static bool holds_only_numbers(const char *text)
{
    uint64_t number = 0;
    unsigned digits = 0;
    while (text && *(text += strspn(text, " \t\r,")))
        text = take_number(text, &number, &digits);
    return text != NULL;
}

// Returns the end of the address at `word`, or NULL. In `0010:ffffffff81000000` the first number
// is a segment, and in `<f+0x1a>` or `+0x1a/0x40` the numbers are sizes.
static const char *take_address(const char *line, const char *word, bool listed, Mention *mention)
{
    unsigned digits = 0;
    const char *end = take_number(word, &mention->number, &digits);
    if (!end || (word > line && strchr("+/", word[-1])) ||
        (digits <= 4 && end[0] == ':' && (is_word_character(end[1]) || end[1] == '[')))
        return NULL;
    mention->surely_code |= listed || (word > line && word[-1] == '<' && *end == '>');
    return listed || has_hex_prefix(word) || digits >= MIN_BARE_DIGITS ? end : NULL;
}

void mentions_scan(GArray *mentions, const char *line, size_t length)
{
    g_autofree char *text = plain_copy(line, length);
    bool listed = holds_only_numbers(text);
    bool after_pc_label = false;
    for (const char *word = text; *word;) {
        if (!is_word_character(*word)) {
            word++;
            continue;
        }
        Mention mention = {.is_pc = after_pc_label, .surely_code = after_pc_label};
        const char *end = take_function(word, &mention);
        mention.surely_code |= end != NULL;
        if (end || (end = take_address(text, word, listed, &mention))) {
            g_array_append_val(mentions, mention);
            after_pc_label = false;
        } else {
            for (end = word; is_word_character(*end);)
                end++;
            bool connects = *end == ':' && g_ascii_isxdigit(*word); // a segment
            connects |= g_str_has_prefix(word, "is ") || g_str_has_prefix(word, "at ");
            after_pc_label = is_pc_label(word, end - word) || (after_pc_label && connects);
        }
        word = end;
    }
}
