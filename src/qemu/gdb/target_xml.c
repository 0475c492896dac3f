#include "qemu/gdb/target_xml.h"

#include <string.h>

#define MAX_DOCUMENTS 64
#define MAX_REGISTERS 16384
#define MAX_REGISTER_NUMBER 0xffffff
#define MAX_REGISTER_BITS (1 << 20)

typedef struct {
    TargetXml *target;
    TargetXmlFetch *fetch;
    void *context;
    unsigned documents;
    uint32_t next_number;
} Reader;

static bool read_document(Reader *reader, const char *name, GError **error);

static const char *attribute(const char **names, const char **values, const char *wanted)
{
    for (size_t i = 0; names[i]; i++) {
        if (strcmp(names[i], wanted) == 0)
            return values[i];
    }
    return NULL;
}

static bool parse_number(const char *text, guint64 most, guint64 *number)
{
    return text && g_ascii_string_to_unsigned(text, 10, 0, most, number, NULL);
}

static bool add_register(Reader *reader, const char **names, const char **values, GError **error)
{
    const char *name = attribute(names, values, "name");
    const char *given_number = attribute(names, values, "regnum");
    guint64 bits;
    guint64 number = reader->next_number;
    if (!name || !parse_number(attribute(names, values, "bitsize"), MAX_REGISTER_BITS, &bits) ||
        (given_number && !parse_number(given_number, MAX_REGISTER_NUMBER, &number)))
        return error_set(error, ERROR_FAILED, "a register has a bad name, size or number");
    if (reader->target->registers->len == MAX_REGISTERS)
        return error_set(error, ERROR_FAILED, "there are over %d registers", MAX_REGISTERS);
    TargetRegister added = {g_strdup(name), (uint32_t)number, (uint32_t)(bits + 7) / 8};
    g_array_append_val(reader->target->registers, added);
    reader->next_number = added.number + 1;
    return true;
}

static void on_element(GMarkupParseContext *parse, const char *element, const char **names,
                       const char **values, void *reader, GError **error)
{
    const char *included = attribute(names, values, "href");
    if (strcmp(element, "reg") == 0)
        add_register(reader, names, values, error);
    else if (strcmp(element, "xi:include") == 0 && included)
        read_document(reader, included, error);
}

static void on_text(GMarkupParseContext *parse, const char *text, gsize size, void *data,
                    GError **error)
{
    TargetXml *target = ((Reader *)data)->target;
    if (!target->architecture &&
        g_strcmp0(g_markup_parse_context_get_element(parse), "architecture") == 0)
        target->architecture = g_strstrip(g_strndup(text, size));
}

static bool read_document(Reader *reader, const char *name, GError **error)
{
    static const GMarkupParser parser = {.start_element = on_element, .text = on_text};
    if (++reader->documents > MAX_DOCUMENTS)
        return error_set(error, ERROR_FAILED, "it includes over %d documents", MAX_DOCUMENTS);
    g_autofree char *text = reader->fetch(reader->context, name, error);
    if (!text)
        return false;
    g_autoptr(GMarkupParseContext) parse = g_markup_parse_context_new(&parser, 0, reader, NULL);
    return g_markup_parse_context_parse(parse, text, -1, error) &&
           g_markup_parse_context_end_parse(parse, error);
}

static int compare_numbers(const void *first, const void *second)
{
    return (int)((const TargetRegister *)first)->number -
           (int)((const TargetRegister *)second)->number;
}

static void lay_out(GArray *registers)
{
    g_array_sort(registers, compare_numbers);
    uint32_t offset = 0;
    for (unsigned i = 0; i < registers->len; i++) {
        TargetRegister *next = &g_array_index(registers, TargetRegister, i);
        next->offset = offset;
        offset += next->bytes;
    }
}

static void clear_register(void *cleared)
{
    g_free(((TargetRegister *)cleared)->name);
}

TargetXml *target_xml_read(TargetXmlFetch *fetch, void *context, GError **error)
{
    g_autoptr(TargetXml) target = g_new0(TargetXml, 1);
    target->registers = g_array_new(false, false, sizeof(TargetRegister));
    g_array_set_clear_func(target->registers, clear_register);
    Reader reader = {target, fetch, context};
    g_autoptr(GError) cause = NULL;
    if (!read_document(&reader, "target.xml", &cause)) {
        error_set(error, error_is(cause, ERROR_GUEST_ENDED) ? ERROR_GUEST_ENDED : ERROR_FAILED,
                  "cannot read the gdbstub's target.xml: %s", cause->message);
        return NULL;
    }
    lay_out(target->registers);
    return g_steal_pointer(&target);
}

void target_xml_free(TargetXml *target)
{
    if (!target)
        return;
    g_free(target->architecture);
    g_array_unref(target->registers);
    g_free(target);
}

const TargetRegister *target_xml_find(const TargetXml *target, const char *name)
{
    for (unsigned i = 0; i < target->registers->len; i++) {
        const TargetRegister *candidate = &g_array_index(target->registers, TargetRegister, i);
        if (strcmp(candidate->name, name) == 0)
            return candidate;
    }
    return NULL;
}

const TargetRegister *target_xml_find_either(const TargetXml *target, const char *const names[2])
{
    const TargetRegister *first = names[0] ? target_xml_find(target, names[0]) : NULL;
    return first || !names[1] ? first : target_xml_find(target, names[1]);
}
