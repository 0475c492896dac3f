#include "qemu/qmp/register_dump.h"

#include <glib.h>
#include <string.h>

#define CPU_HEADING "CPU#"
#define MAX_CPU_INDEX 65535
#define MAX_HEX_DIGITS 16

static bool ends_word(char letter)
{
    return letter == '\0' || letter == '=' || g_ascii_isspace(letter);
}

// Reads a word of hex digits, and returns what follows it; NULL if it is anything else.
static const char *read_hex(const char *text, uint64_t *value)
{
    size_t digits = 0;
    for (*value = 0; g_ascii_isxdigit(text[digits]); digits++)
        *value = *value << 4 | (uint64_t)g_ascii_xdigit_value(text[digits]);
    return digits > 0 && digits <= MAX_HEX_DIGITS && ends_word(text[digits]) ? text + digits : NULL;
}

static bool read_field(const char *after_key, unsigned field, uint64_t *value)
{
    *value = 1;
    if (field == DUMP_KEY_ALONE)
        return true;
    const char *next = after_key + strspn(after_key, " \t");
    next += *next == '=';
    for (unsigned i = 0; next && i <= field; i++)
        next = read_hex(next + strspn(next, " \t"), value);
    return next != NULL;
}

static bool read_letter(const char *after_key, const char *letters, uint64_t *value)
{
    const char *word = after_key + strspn(after_key, " \t");
    const char *found = *word && ends_word(word[1]) ? strchr(letters, *word) : NULL;
    *value = found ? (uint64_t)(found - letters) : 0;
    return found != NULL;
}

static bool is_key(const char *key, const char *word, size_t length)
{
    return key && key[0] == word[0] && strncmp(key, word, length) == 0 && key[length] == '\0';
}

static void read_word(const Arch *arch, const char *word, size_t length, RawRegisters *raw)
{
    for (unsigned i = 0; i < arch->register_count; i++) {
        const RegisterName *name = &arch->registers[i];
        uint64_t value;
        if ((is_key(name->dump_keys[0], word, length) ||
             is_key(name->dump_keys[1], word, length)) &&
            !raw_registers_has(raw, i) &&
            (name->dump_letters ? read_letter(word + length, name->dump_letters, &value)
                                : read_field(word + length, name->dump_field, &value)))
            raw_registers_set(raw, i, value);
    }
}

bool register_dump_next(const Arch *arch, const char **text, uint32_t *cpu, RawRegisters *raw)
{
    const char *heading = strstr(*text, CPU_HEADING);
    if (!heading)
        return false;
    const char *digits = heading + strlen(CPU_HEADING);
    char *next;
    uint64_t index = g_ascii_strtoull(digits, &next, 10);
    if (next == digits || index > MAX_CPU_INDEX)
        return false;
    const char *end = strstr(next, CPU_HEADING);
    if (!end)
        end = next + strlen(next);
    *cpu = (uint32_t)index;
    *raw = (RawRegisters){0};
    while (next < end) {
        size_t length = 0;
        while (next + length < end && !ends_word(next[length]))
            length++;
        if (length > 0)
            read_word(arch, next, length, raw);
        next += MAX(length, 1);
    }
    *text = end;
    return true;
}

// How many registers a table finds in the dump of the first vCPU.
static int count_found(const Arch *arch, const char *text)
{
    uint32_t cpu;
    RawRegisters raw;
    return register_dump_next(arch, &text, &cpu, &raw) ? __builtin_popcountll(raw.known) : 0;
}

const Arch *register_dump_table(const Arch *arch, const char *text)
{
    bool narrower = arch->narrower && count_found(arch->narrower, text) > count_found(arch, text);
    return narrower ? arch->narrower : arch;
}

bool register_dump_memory(const char *text, uint8_t *bytes, size_t size)
{
    static const char prefix[] = " 0x";
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word;
        text = strstr(text, prefix);
        text = text ? read_hex(text + strlen(prefix), &word) : NULL;
        if (!text)
            return false;
        memcpy(bytes + done, &word, sizeof word);
    }
    return true;
}
