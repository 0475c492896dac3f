#include "registers.h"

#include <string.h>

#include "qemu_api.h"

static const QemuRegister *register_at(GArray *all, guint index)
{
    return (const QemuRegister *)(all->data + (size_t)index * g_array_get_element_size(all));
}

static const Arch *choose_table(const Arch *arch, GArray *all)
{
    for (guint i = 0; arch->narrower && i < all->len; i++) {
        if (g_strcmp0(register_at(all, i)->name, arch->own_register) == 0)
            return arch;
    }
    return arch->narrower ? arch->narrower : arch;
}

static void find_handles(RegisterReader *reader, const Arch *arch)
{
    GArray *all = qemu.registers();
    arch = reader->arch = choose_table(arch, all);
    for (guint i = 0; i < all->len; i++) {
        const QemuRegister *offered = register_at(all, i);
        for (unsigned index = 0; index < arch->register_count; index++) {
            const char *const *names = arch->registers[index].names;
            // The first spelling wins where a CPU has both.
            bool found = reader->found >> index & 1;
            if (offered->name && (g_strcmp0(offered->name, names[0]) == 0 ||
                                  (!found && g_strcmp0(offered->name, names[1]) == 0))) {
                reader->handles[index] = offered->handle;
                reader->found |= UINT64_C(1) << index;
            }
        }
    }
    g_array_free(all, true);
    hidden_registers_init(&reader->hidden, arch);
    reader->value = g_byte_array_sized_new(64);
}

bool register_reader_read(RegisterReader *reader, const Arch *arch, CpuState *state)
{
    if (!reader->value)
        find_handles(reader, arch);
    arch = reader->arch;
    RawRegisters raw = {0};
    for (unsigned index = 0; index < arch->register_count; index++) {
        if (!(reader->found >> index & 1))
            continue;
        g_byte_array_set_size(reader->value, 0);
        qemu.read_register(reader->handles[index], reader->value);
        uint64_t value = 0;
        memcpy(&value, reader->value->data, MIN(reader->value->len, sizeof value));
        if (reader->value->len)
            raw_registers_set(&raw, index, value);
    }
    if (!arch->interpret(&raw, state))
        return false;
    hidden_registers_add(&reader->hidden, &raw, state);
    return true;
}
