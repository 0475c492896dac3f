#include "placement/placer.h"

struct Placer {
    const PlacerMethod *method;
    void *state;
};

Placer *placer_new(const Image *image, const uint64_t *given_offset)
{
    Placer *placer = g_new(Placer, 1);
    placer->method = image_has_code(image) ? &byte_placer : &symbol_placer;
    placer->state = placer->method->create(image, given_offset);
    return placer;
}

void placer_free(Placer *placer)
{
    placer->method->free(placer->state);
    g_free(placer);
}

void placer_add_page(Placer *placer, const CodePage *page, GPtrArray *changed)
{
    placer->method->add_page(placer->state, page, changed);
}

const PageHit *placer_find_hit(const Placer *placer, const CodePage *page)
{
    return placer->method->find_hit(placer->state, page);
}

const Mapping *placer_main_mapping(const Placer *placer)
{
    return placer->method->main_mapping(placer->state);
}

bool placer_saw_its_code(const Placer *placer)
{
    return placer->method->saw_its_code(placer->state);
}

char *placer_warning(const Placer *placer)
{
    return placer->method->warning(placer->state);
}
