#include "html/packed.h"

#include <string.h>

static const struct {
    const char *name;
    uint64_t highest;
    unsigned bytes;
} types[] = {
    {"u8", UINT8_MAX, 1},
    {"u16", UINT16_MAX, 2},
    {"u32", UINT32_MAX, 4},
    {"f64", UINT64_MAX, 8},
};

static uint64_t double_bits(uint64_t value)
{
    double real = (double)value;
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

void packed_add(json_object *parent, const char *key, const uint64_t *values, size_t count)
{
    uint64_t highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = MAX(highest, values[i]);
    size_t type = 0;
    while (highest > types[type].highest)
        type++;

    size_t width = types[type].bytes;
    g_autofree uint8_t *bytes = g_malloc_n(count + 1, width);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = width == sizeof(double) ? double_bits(values[i]) : values[i];
        for (size_t byte = 0; byte < width; byte++)
            bytes[i * width + byte] = (uint8_t)(bits >> 8 * byte);
    }
    g_autofree char *base64 = g_base64_encode(bytes, count * width);
    json_object *packed = json_add_object(parent, key);
    json_add_text(packed, "type", types[type].name);
    json_add_text(packed, "base64", base64);
}
