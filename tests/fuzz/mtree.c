// The input is the monitor's replies in turn, parted by form feeds. The last answers all the rest.
#include "qemu/ram/ram_survey.h"

#include "target.h"

static char *ask(void *context, const char *line, GError **error)
{
    char ***next = context;
    char *reply = g_strdup(**next);
    *next += (*next)[1] != NULL;
    return reply;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = input_text(data, size);
    g_auto(GStrv) replies = g_strsplit(text, "\f", -1);
    if (!replies[0])
        return 0;
    char **next = replies;
    g_autoptr(RamSurvey) survey = ram_survey_new(ask, (void *)&next, 0, "/objects/pc.ram");
    RamMap map = {0};
    ram_survey_update(survey, &map, NULL);
    g_assert_cmpuint(map.count, <=, RAM_MAP_MAX_REGIONS);
    for (uint32_t i = 0; i < map.count; i++)
        g_assert_cmpuint(map.regions[i].size - 1, <=, UINT64_MAX - map.regions[i].start);
    return 0;
}
