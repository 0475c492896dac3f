#include "selection/pattern.h"

#include "profile/short_name.h"

typedef struct {
    char *text;
    GRegex *regex; // NULL if the text counts only as it stands
    bool matched;
} Alternative;

struct Pattern {
    GArray *alternatives;
    bool ignores_case;
};

// The frames that a view adds. They are in no profile's list of functions.
static const char *const view_buckets[] = {"[cut]", "[idle]", NULL};
static const char *const profile_buckets[] = {"[user]", "[firmware]", "[unknown]", NULL};

static void alternative_clear(void *data)
{
    Alternative *alternative = data;
    g_free(alternative->text);
    g_clear_pointer(&alternative->regex, g_regex_unref);
}

static Pattern *pattern_new_empty(bool ignores_case)
{
    Pattern *pattern = g_new(Pattern, 1);
    *pattern = (Pattern){g_array_new(false, false, sizeof(Alternative)), ignores_case};
    g_array_set_clear_func(pattern->alternatives, alternative_clear);
    return pattern;
}

// No letter can follow the end of a name, so the dollars of sys$read|sys$write stand for
// themselves.
static char *escape_inner_dollars(const char *text)
{
    GString *escaped = g_string_new(NULL);
    for (const char *at = text; *at; at++) {
        char next = at[strspn(at, "$")];
        if (*at == '\\' && at[1])
            g_string_append_c(escaped, *at++);
        else if (*at == '$' && (g_ascii_isalnum(next) || next == '_'))
            g_string_append_c(escaped, '\\');
        g_string_append_c(escaped, *at);
    }
    return g_string_free(escaped, false);
}

// Such as gzip+?, which as a regular expression would match every name with gzip in it.
static bool is_file_bucket(const char *text)
{
    return g_str_has_suffix(text, "+?") && !strpbrk(text, "\\[(|^*");
}

// Returns false if the text is no regular expression; it is added all the same.
static bool add_alternative(Pattern *pattern, const char *text, GError **error)
{
    // As a regular expression, [user] would match every name with one of those letters.
    bool is_bucket = g_strv_contains(view_buckets, text) ||
                     g_strv_contains(profile_buckets, text) || is_file_bucket(text);
    g_autofree char *escaped = strstr(text, "\\Q") ? g_strdup(text) : escape_inner_dollars(text);
    GRegexCompileFlags flags = G_REGEX_RAW | (pattern->ignores_case ? G_REGEX_CASELESS : 0);
    Alternative alternative = {
        .text = g_strdup(text),
        .regex = is_bucket ? NULL : g_regex_new(escaped, flags, 0, error),
        .matched = g_strv_contains(view_buckets, text),
    };
    g_array_append_val(pattern->alternatives, alternative);
    return is_bucket || alternative.regex;
}

Pattern *pattern_new(const char *const *texts, GError **error)
{
    g_autoptr(Pattern) pattern = pattern_new_empty(false);
    for (; *texts; texts++) {
        bool may_be_name = g_ascii_isalpha(**texts) || **texts == '_' || **texts == '<';
        if (!add_alternative(pattern, *texts, may_be_name ? NULL : error) && !may_be_name)
            return NULL;
    }
    return g_steal_pointer(&pattern);
}

Pattern *pattern_new_search(const char *text)
{
    Pattern *pattern = pattern_new_empty(true);
    add_alternative(pattern, text, NULL);
    return pattern;
}

void pattern_free(Pattern *pattern)
{
    if (!pattern)
        return;
    g_array_unref(pattern->alternatives);
    g_free(pattern);
}

// The name and the aliases, each in full and shortened. The caller frees the list.
static char **spellings_of(const ProfileFunction *function)
{
    g_autoptr(GPtrArray) spellings = g_ptr_array_new();
    const char *const *alias = function->aliases;
    for (const char *name = function->name; name; name = alias ? *alias++ : NULL) {
        g_ptr_array_add(spellings, g_strdup(name));
        char *shortened = short_name(name, (NameDetail){0});
        if (g_str_equal(shortened, name))
            g_free(shortened);
        else
            g_ptr_array_add(spellings, shortened);
    }
    g_ptr_array_add(spellings, NULL);
    return (char **)g_ptr_array_free(g_steal_pointer(&spellings), false);
}

static bool is_found(const Pattern *pattern, const Alternative *alternative, char **spellings)
{
    for (; *spellings; spellings++) {
        if ((pattern->ignores_case ? strcasestr(*spellings, alternative->text)
                                   : strstr(*spellings, alternative->text)) ||
            (alternative->regex && g_regex_match(alternative->regex, *spellings, 0, NULL)))
            return true;
    }
    return false;
}

static Alternative *alternative_at(const Pattern *pattern, guint index)
{
    return &g_array_index(pattern->alternatives, Alternative, index);
}

bool pattern_matches(const Pattern *pattern, const ProfileFunction *function)
{
    if (!pattern)
        return false;
    g_auto(GStrv) spellings = spellings_of(function);
    for (guint i = 0; i < pattern->alternatives->len; i++) {
        if (is_found(pattern, alternative_at(pattern, i), spellings))
            return true;
    }
    return false;
}

bool function_is_called(const ProfileFunction *function, const char *text)
{
    g_auto(GStrv) spellings = spellings_of(function);
    return g_strv_contains((const char *const *)spellings, text);
}

void pattern_note_matches(Pattern *pattern, const Profile *profile)
{
    for (guint i = 0; pattern && i < pattern->alternatives->len; i++) {
        Alternative *alternative = alternative_at(pattern, i);
        for (uint32_t id = 0; id < profile->function_count && !alternative->matched; id++) {
            g_auto(GStrv) spellings = spellings_of(&profile->functions[id]);
            alternative->matched = is_found(pattern, alternative, spellings);
        }
    }
}

char **pattern_unmatched(const Pattern *pattern)
{
    g_autoptr(GStrvBuilder) texts = g_strv_builder_new();
    for (guint i = 0; pattern && i < pattern->alternatives->len; i++) {
        if (!alternative_at(pattern, i)->matched)
            g_strv_builder_add(texts, alternative_at(pattern, i)->text);
    }
    return g_strv_builder_end(texts);
}
