#include "profile/short_name.h"

#include <glib.h>
#include <string.h>

#define ANONYMOUS_SCOPE "(anonymous namespace)::"
#define RUST_HASH_DIGITS 16
#define MAX_UNCLOSED 16 // each costs a search to the end of its group

static bool is_word_character(char character)
{
    return g_ascii_isalnum(character) || character == '_' || character == '$';
}

// The length of the "operator<<" or "operator new[]" at `at`, whose brackets pair with nothing.
static size_t operator_length(const char *name, const char *at)
{
    // Longest first, where one starts another.
    static const char *const symbols[] = {"()",  "[]",  " new[]", " delete[]", "<=>",
                                          "<<=", ">>=", "->*",    "<<",        ">>",
                                          "<=",  ">=",  "->",     "<",         ">"};
    if (*at != 'o' || !g_str_has_prefix(at, "operator") || (at > name && is_word_character(at[-1])))
        return 0;
    size_t length = strlen("operator");
    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++) {
        if (g_str_has_prefix(at + length, symbols[i]))
            return length + strlen(symbols[i]);
    }
    return 0;
}

// The length of what is at `at` if it holds angle brackets that are no brackets; else 0.
static size_t false_bracket_length(const char *name, const char *at)
{
    return at[0] == '-' && at[1] == '>' ? 2 : operator_length(name, at);
}

// Just past the bracket that closes the one at `open`, or NULL. Inside other brackets, "<" and ">"
// may be comparisons, so they are not counted there.
static const char *group_end(const char *open)
{
    int angles = 0;
    int others = 0;
    for (const char *at = open; *at;) {
        size_t skipped = false_bracket_length(open, at);
        if (skipped) {
            at += skipped;
            continue;
        }
        char character = *at++;
        if (strchr("([{", character))
            others++;
        else if (strchr(")]}", character))
            others--;
        else if (others == 0)
            angles += (character == '<') - (character == '>');
        if (others < 0)
            return NULL;
        if (angles == 0 && others == 0)
            return at;
    }
    return NULL;
}

static bool drop_ending(GString *out, const char *ending)
{
    size_t length = strlen(ending);
    bool there = out->len >= length && strcmp(out->str + out->len - length, ending) == 0;
    if (there)
        g_string_truncate(out, out->len - length);
    return there;
}

// Drops what only led up to an argument list: Rust's "::", or the space in "operator< <int>".
static void drop_lead_in(GString *out)
{
    if (!drop_ending(out, "::"))
        drop_ending(out, " ");
}

// Copies text without the argument lists that are nested deeper than `depth`.
static void append_to_depth(GString *out, const char *start, const char *end, unsigned depth)
{
    unsigned level = 0;
    unsigned unclosed = 0;
    for (const char *at = start; at < end;) {
        size_t length = false_bracket_length(start, at);
        bool too_deep = *at == '<' && level >= depth;
        const char *close = too_deep && unclosed < MAX_UNCLOSED ? group_end(at) : NULL;
        if (close) {
            drop_lead_in(out);
            at = close;
            continue;
        }
        unclosed += too_deep;
        if (*at == '<') {
            level++;
        } else if (*at == '>' && level > 0) {
            level--;
            drop_ending(out, " ");
        }
        length = MAX(length, 1);
        g_string_append_len(out, at, (gssize)length);
        at += length;
    }
}

// Rust's "<Type as Trait>" or "<Type>" at the start of a path becomes "Type".
static void append_self_type(GString *out, const char *open, const char *end)
{
    append_to_depth(out, open + 1, end - 1, 0);
    const char *trait = strstr(out->str, " as ");
    if (trait)
        g_string_truncate(out, trait - out->str);
}

// "{lambda(int)#1}" becomes "{lambda#1}". Rust's "{{closure}}" stays.
static void append_braces(GString *out, const char *open, const char *end)
{
    const char *parameters = open + strlen("{lambda");
    const char *rest = g_str_has_prefix(open, "{lambda(") ? group_end(parameters) : NULL;
    if (rest && rest < end) {
        g_string_append(out, "{lambda");
        open = rest;
    }
    g_string_append_len(out, open, end - open);
}

static const char *skip_qualifiers(const char *at)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (size_t i = 0; i < G_N_ELEMENTS(qualifiers); i++) {
        if (g_str_has_prefix(at, qualifiers[i]))
            at += strlen(qualifiers[i]);
    }
    return at;
}

static bool is_rust_hash(const char *at)
{
    return g_str_has_prefix(at, "::h") && strspn(at + 3, "0123456789abcdef") == RUST_HASH_DIGITS &&
           !at[3 + RUST_HASH_DIGITS];
}

// An ABI tag, or the number by which Rust tells crates of one name apart.
static bool is_tag(const char *name, const char *open, const char *end)
{
    if (open == name || !is_word_character(open[-1]))
        return g_str_has_prefix(open, "[abi:");
    return g_str_has_prefix(open, "[abi:") ||
           open + strspn(open + 1, "0123456789abcdef") + 2 == end;
}

typedef struct {
    const char *name;
    NameDetail detail;
    GString *out;
    size_t last_word;    // where in `out` the text after the last bare space starts
    bool in_operator;    // spaces are part of the name, as in "operator unsigned long"
    bool had_parameters; // so a return type can no longer come
} Shortener;

// Returns where to go on.
static const char *take_parameters(Shortener *state, const char *open, const char *end)
{
    if (open == state->name || open[-1] == ' ') // "decltype (...)", which is a return type
        return end;
    // Only a template's name has its return type in front.
    if (open[-1] == '>') {
        g_string_erase(state->out, 0, (gssize)state->last_word);
        state->last_word = 0;
    }
    state->had_parameters = true;
    end = skip_qualifiers(end);
    if (state->detail.parameters)
        append_to_depth(state->out, open, end, state->detail.template_depth);
    return end;
}

// Returns where to go on, or NULL if the bracket at `open` is never closed.
static const char *take_group(Shortener *state, const char *open)
{
    const char *end = group_end(open);
    if (!end)
        return NULL;
    // D writes a template's arguments as name!(...).
    bool is_d_template = *open == '(' && open > state->name && open[-1] == '!' &&
                         !g_str_has_suffix(state->out->str, "operator!");
    if (is_d_template && state->detail.template_depth == 0)
        drop_ending(state->out, "!");
    else if (*open == '(' && !is_d_template)
        return take_parameters(state, open, end);
    else if (*open == '{')
        append_braces(state->out, open, end);
    else if (*open == '<' && open == state->name && state->detail.template_depth == 0)
        append_self_type(state->out, open, end);
    else if (*open == '<')
        append_to_depth(state->out, open, end, state->detail.template_depth);
    else if (!is_tag(state->name, open, end))
        g_string_append_len(state->out, open, end - open);
    return end;
}

static const char *take_text(Shortener *state, const char *at)
{
    size_t length = operator_length(state->name, at);
    state->in_operator |= length > 0 || g_str_has_prefix(at, "operator ");
    length = MAX(length, 1);
    g_string_append_len(state->out, at, (gssize)length);
    if (*at == ' ' && !state->in_operator && !state->had_parameters)
        state->last_word = state->out->len;
    return at + length;
}

char *short_name(const char *name, NameDetail detail)
{
    Shortener state = {.name = name, .detail = detail, .out = g_string_new(NULL)};
    const char *at = name;
    while (at && *at && !is_rust_hash(at) && !g_str_has_prefix(at, " [clone ")) {
        if (g_str_has_prefix(at, ANONYMOUS_SCOPE))
            at += strlen(ANONYMOUS_SCOPE);
        else if (strchr("<([{", *at))
            at = take_group(&state, at);
        else
            at = take_text(&state, at);
        state.last_word = MIN(state.last_word, state.out->len);
    }
    if (!at || state.out->len == 0)
        g_string_assign(state.out, name);
    return g_string_free(state.out, false);
}
