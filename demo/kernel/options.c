#include "kernel/options.h"

#include <stddef.h>

#define DEFAULT_IDLE_MS 100
#define LARGEST_NUMBER 1000000

/* Returns what follows `prefix` in `text`, or NULL if it does not start so. */
static const char *after(const char *text, const char *prefix)
{
    for (; *prefix != '\0'; text++, prefix++) {
        if (*text != *prefix)
            return NULL;
    }
    return text;
}

static bool equal(const char *text, const char *other)
{
    const char *rest = after(text, other);
    return rest != NULL && *rest == '\0';
}

static bool parse_choice(const char *word, const char *slow, const char *fast, bool *is_fast)
{
    if (!equal(word, slow) && !equal(word, fast))
        return false;
    *is_fast = equal(word, fast);
    return true;
}

static bool parse_number(const char *word, const char *prefix, uint64_t least, uint64_t *number)
{
    const char *digit = after(word, prefix);
    if (digit == NULL || *digit == '\0')
        return false;
    for (*number = 0; *digit != '\0'; digit++) {
        if (*digit < '0' || *digit > '9' || *number > LARGEST_NUMBER)
            return false;
        *number = *number * 10 + (uint64_t)(*digit - '0');
    }
    return *number >= least && *number <= LARGEST_NUMBER;
}

static bool parse_word(struct options *options, const char *word)
{
    return parse_choice(word, "regions=list", "regions=tree", &options->regions_tree) ||
           parse_choice(word, "zones=scan", "zones=arithmetic", &options->zones_arithmetic) ||
           parse_choice(word, "hpet=halves", "hpet=whole", &options->hpet_whole) ||
           parse_choice(word, "journal=poll", "journal=wake", &options->journal_wake) ||
           parse_number(word, "runs=", 1, &options->runs) ||
           parse_number(word, "idle=", 0, &options->idle_ms);
}

const char *options_parse(struct options *options, char *line)
{
    *options = (struct options){.idle_ms = DEFAULT_IDLE_MS};
    while (*line != '\0') {
        const char *word = line;
        while (*line != '\0' && *line != ' ')
            line++;
        if (*line == ' ')
            *line++ = '\0';
        if (*word != '\0' && !parse_word(options, word))
            return word;
    }
    return NULL;
}
