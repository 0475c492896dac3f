#include "view/pasted_text.h"

#include <string.h>

#include "base/text.h"

#define MIN_BARE_DIGITS 8 // among other text, a shorter number needs its 0x
#define MAX_DIGITS 16
#define MIN_GLUED_DIGITS 5
#define MAX_RUN_DIGITS 4096
#define MAX_NAME_BYTES 8192
#define MAX_REGISTER_LETTERS 3

typedef enum {
    LABEL_NONE,
    LABEL_PC,
    LABEL_STRAY,
} Label;

typedef struct {
    GArray *mentions;
    const CodeTest *test;
    const char *line;
    bool listed;             // the line holds nothing but numbers
    Label label;             // of the next mention
    const char *mention_end; // of the latest one in this line, or NULL
} Scan;

// Hex digits as they were written, which may be too many for one address.
typedef struct {
    uint8_t digits[MAX_RUN_DIGITS];
    unsigned count;
    bool marked; // as hex, by 0x or h
    bool whole;  // no letter follows
} Run;

static void mention_clear(void *mention)
{
    g_free(((Mention *)mention)->name);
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
    GString *plain = g_string_new_len(line, (gssize)length);
    text_strip_escapes(plain);
    for (size_t i = 0; i < plain->len; i++)
        plain->str[i] = plain->str[i] ? plain->str[i] : ' ';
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

static bool starts_prefixed_number(const char *text)
{
    return has_hex_prefix(text) && g_ascii_isxdigit(text[2]);
}

// Returns the end of the digits at `text`. They may be grouped, as in 0xffff_8000 or
// ffff8000`00100000, and another number's 0x ends them.
static const char *take_run(const char *text, Run *run)
{
    bool starts_as_number = g_ascii_isdigit(*text);
    run->marked = has_hex_prefix(text);
    run->count = 0;
    for (text += run->marked ? 2 : 0;
         g_ascii_isxdigit(*text) && !starts_prefixed_number(text) && run->count < MAX_RUN_DIGITS;
         text++) {
        run->digits[run->count++] = g_ascii_xdigit_value(*text);
        text += (text[1] == '_' || text[1] == '`') && g_ascii_isxdigit(text[2]);
    }
    // The "each" of a sentence is no number.
    if (g_ascii_tolower(*text) == 'h' && !is_word_character(text[1]) &&
        (starts_as_number || run->count >= MIN_BARE_DIGITS)) {
        run->marked = true;
        text++;
    }
    run->whole = !is_word_character(*text) || starts_prefixed_number(text);
    return text;
}

static uint64_t value_of(const Run *run, unsigned first, unsigned count, unsigned base)
{
    uint64_t value = 0;
    for (unsigned i = first; i < first + count; i++)
        value = value * base + run->digits[i];
    return value;
}

// An assembler's 0FFFFFFFF80000000h has one digit more than the others.
static bool is_one_number(const Run *run)
{
    return run->whole && run->count > 0 && run->count - (run->digits[0] == 0) <= MAX_DIGITS;
}

static bool is_decimal(const Run *run)
{
    for (unsigned i = 0; i < run->count; i++) {
        if (run->digits[i] > 9)
            return false;
    }
    // Only hex is padded with zeros.
    return !run->marked && (run->count == 1 || run->digits[0] != 0);
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static void add_mention(Scan *scan, Mention mention, const char *end)
{
    mention.is_pc = scan->label == LABEL_PC;
    mention.is_stray = scan->label == LABEL_STRAY;
    mention.surely_code |= mention.is_pc;
    g_array_append_val(scan->mentions, mention);
    scan->label = LABEL_NONE;
    scan->mention_end = end;
}

// Returns the end of the name of a file, or of a function with its arguments of either kind.
static const char *take_name(const char *text)
{
    const char *end = text;
    for (unsigned depth = 0; *end && end - text < MAX_NAME_BYTES; end++) {
        if (*end == '(' || *end == '<')
            depth++;
        else if (depth > 0)
            depth -= *end == ')' || *end == '>';
        else if (end[0] == ':' && end[1] == ':')
            end += 1 + (end[2] == '~');
        else if (g_str_has_prefix(end, " const") && end[-1] == ')')
            end += strlen(" const") - 1;
        else if (!is_word_character(*end) && !strchr(".$", *end) &&
                 !(*end == '-' && g_ascii_isalnum(end[1])))
            break;
    }
    return end;
}

// Whether only a mention and punctuation stand before `word`, or those and gdb's "in".
static bool follows_mention(const Scan *scan, const char *word)
{
    const char *gap = scan->mention_end;
    if (!gap)
        return false;
    gap += strspn(gap, " \t<>[]():?");
    return gap >= word || (g_str_has_prefix(gap, "in ") && skip_blanks(gap + 2) == word);
}

// Returns the end of the `name+OFFSET[/0xSIZE]` at `word`, or NULL. As in gdb's <f+12>, an offset
// with no sign of being hex is decimal.
static const char *take_named(Scan *scan, const char *word)
{
    if (g_ascii_isdigit(*word))
        return NULL;
    const char *name_end = take_name(word);
    const char *plus = skip_blanks(name_end);
    if (*plus != '+')
        return NULL;
    Run run;
    const char *digits = skip_blanks(plus + 1);
    const char *end = take_run(digits, &run);
    if (!is_one_number(&run) || !g_ascii_isdigit(*digits))
        return NULL;
    Mention mention = {.number = value_of(&run, 0, run.count, is_decimal(&run) ? 10 : 16),
                       .restates = follows_mention(scan, word)};
    // Sums such as `n + 1` and `[rax + 0x10]` are no frames, unless a function has that name.
    char opening = word > scan->line ? word[-1] : ' ';
    mention.surely_code = (opening == '<' && *end == '>') ||
                          (run.marked && (digits == name_end + 1 || opening != '['));
    if (*end == '/') {
        const char *size_end = take_run(end + 1, &run);
        if (is_one_number(&run)) {
            mention.size = value_of(&run, 0, run.count, 16);
            end = size_end;
        }
    }
    mention.name = g_strndup(word, name_end - word);
    add_mention(scan, mention, end);
    return end;
}

static unsigned count_code(const Scan *scan, const Run *run, unsigned width)
{
    unsigned count = 0;
    for (unsigned first = 0; first + width <= run->count; first += width) {
        uint64_t address = value_of(run, first, width, 16);
        count += address && scan->test->is_code(scan->test->context, address);
    }
    return count;
}

// The width at which a run is addresses that were printed with nothing between them, or with text
// right behind them; 0 if there is none. Most of the pieces must be code.
static unsigned glued_width(const Scan *scan, const Run *run)
{
    unsigned best = 0;
    unsigned best_digits = run->count / 2;
    for (unsigned width = MIN(run->count, MAX_DIGITS); width >= MIN_GLUED_DIGITS; width--) {
        // Text may begin with hex digits, as "backtrace" does.
        bool fits = run->whole ? run->count % width == 0 : run->marked || width >= MIN_BARE_DIGITS;
        unsigned digits = fits ? count_code(scan, run, width) * width : 0;
        if (digits > best_digits) {
            best = width;
            best_digits = digits;
        }
    }
    return best;
}

// Returns the end of the addresses at `word`, or NULL. In `0010:ffffffff81000000` the first number
// is a segment, and in `+0x1a/0x40` the numbers are sizes.
static const char *take_addresses(Scan *scan, const char *word)
{
    Run run;
    const char *end = take_run(word, &run);
    const char *before = word;
    while (before > scan->line && before[-1] == ' ')
        before--;
    bool is_size = (word > scan->line && strchr("+/", word[-1])) ||
                   (before > scan->line + 1 && before[-1] == '+' && run.count < MIN_BARE_DIGITS);
    bool is_segment = run.count <= 4 && *end == ':' && (is_word_character(end[1]) || end[1] == '[');
    if (is_size || is_segment || !(scan->listed || run.marked || run.count >= MIN_BARE_DIGITS))
        return NULL;

    bool sure = scan->listed || (word > scan->line && word[-1] == '<' && *end == '>');
    unsigned width = glued_width(scan, &run);
    if (!width && !is_one_number(&run))
        return NULL;
    width = width ? width : run.count;
    for (unsigned first = 0; first + width <= run.count; first += width)
        add_mention(scan, (Mention){value_of(&run, first, width, 16), .surely_code = sure}, end);
    return end;
}

static bool is_one_of(const char *const *words, const char *word, size_t length)
{
    for (; *words; words++) {
        if (strlen(*words) == length && g_ascii_strncasecmp(word, *words, length) == 0)
            return true;
    }
    return false;
}

// Returns the end of a word that is no mention, and notes what it says of the next one.
static const char *take_label(Scan *scan, const char *word)
{
    static const char *const counters[] = {"rip",  "eip",  "ip",      "pc",      "elr", "epc",
                                           "sepc", "mepc", "elr_el1", "elr_el2", NULL};
    static const char *const links[] = {"ra", "lr", "x30", "r14", "ret", "bt", NULL};
    const char *end = word + 1;
    for (; is_word_character(*end); end++) {
        // An address may be glued to the text before it, but 1920x1080 holds none.
        if (starts_prefixed_number(end) && !g_ascii_isdigit(end[-1]))
            break;
    }
    size_t length = end - word;
    char sign = *skip_blanks(end);
    bool connects = *end == ':' && g_ascii_isxdigit(*word) && length == 4; // a segment
    connects |= g_str_has_prefix(word, "is ") || g_str_has_prefix(word, "at ");
    if (is_one_of(counters, word, length))
        scan->label = LABEL_PC;
    else if ((sign == '=' || (sign == ':' && length <= MAX_REGISTER_LETTERS)) &&
             !is_one_of(links, word, length))
        scan->label = LABEL_STRAY;
    else if (!connects)
        scan->label = LABEL_NONE;
    return end;
}

static bool holds_only_numbers(const char *text)
{
    while (*(text += strspn(text, " \t\r,"))) {
        Run run;
        text = take_run(text, &run);
        if (!run.whole || run.count == 0)
            return false;
    }
    return true;
}

void mentions_scan(GArray *mentions, const char *line, size_t length, const CodeTest *test)
{
    g_autofree char *text = plain_copy(line, length);
    Scan scan = {mentions, test, text, holds_only_numbers(text)};
    for (const char *word = text; *word;) {
        if (!is_word_character(*word)) {
            scan.label = *word == '?' ? LABEL_STRAY : scan.label;
            word++;
            continue;
        }
        const char *end = take_named(&scan, word);
        end = end ? end : take_addresses(&scan, word);
        word = end ? end : take_label(&scan, word);
    }
}
