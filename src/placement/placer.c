#include "placement/placer.h"

Placer *placer_new(const Image *image, const uint64_t *given_offset)
{
    const PlacerMethod *method = image_has_code(image) ? &byte_placer : &symbol_placer;
    return method->create(
        (Placer){method, image, given_offset != NULL, given_offset ? *given_offset : 0});
}

void placer_free(Placer *placer)
{
    placer->method->free(placer);
}

void placer_add_page(Placer *placer, const CodePage *page, GPtrArray *changed)
{
    placer->method->add_page(placer, page, changed);
}

const PageHit *placer_find_hit(const Placer *placer, const CodePage *page)
{
    return placer->method->find_hit(placer, page);
}

const Mapping *placer_main_mapping(const Placer *placer)
{
    return largest_mapping(placer, true);
}

bool placer_saw_its_code(const Placer *placer)
{
    return placer->method->saw_its_code(placer);
}

char *placer_warning(const Placer *placer, const GPtrArray *unnamed)
{
    return placer->method->warning(placer, unnamed);
}
