// The input is target.xml, then a form feed, then the document that stands for any other name.
#include "qemu/gdb/target_xml.h"

#include "target.h"

static char *fetch(void *context, const char *name, GError **error)
{
    char **documents = context;
    const char *document = documents[documents[0] && strcmp(name, "target.xml") != 0];
    if (!document)
        error_set(error, ERROR_FAILED, "there is no such document");
    return g_strdup(document);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = input_text(data, size);
    g_auto(GStrv) documents = g_strsplit(text, "\f", 2);
    g_autoptr(GError) error = NULL;
    g_autoptr(TargetXml) target = target_xml_read(fetch, documents, &error);
    g_assert_true(!target != !error);
    for (guint i = 0; target && i < target->registers->len; i++) {
        const char *name = g_array_index(target->registers, TargetRegister, i).name;
        g_assert_nonnull(target_xml_find(target, name));
    }
    return 0;
}
