#include "qemu/kvm_limits.h"

#include "qemu/gdb/gdb.h"

bool kvm_has_kernel_pit(const Guest *guest)
{
    if (guest->accelerator != ACCELERATOR_KVM)
        return false;
    if (!guest->qmp)
        return gdb_facts(guest->gdb)->has_kernel_pit;
    json_object *arguments = json_object_new_object();
    json_object_object_add(arguments, "path", json_object_new_string("/machine/unattached"));
    g_autoptr(json_object) devices = qmp_execute(guest->qmp, "qom-list", arguments, NULL);
    // Without an answer, expect it of any CPU that can have one.
    if (!json_object_is_type(devices, json_type_array))
        return guest->arch->kvm_limits.may_have_pit;
    for (size_t i = 0; i < json_object_array_length(devices); i++) {
        const char *type = qmp_member_text(json_object_array_get_idx(devices, i), "type");
        if (g_strcmp0(type, "child<kvm-pit>") == 0)
            return true;
    }
    return false;
}

bool kvm_reports_halt(const Guest *guest)
{
    return guest->accelerator != ACCELERATOR_KVM || guest->arch->kvm_limits.reports_halt;
}

bool kvm_correct_privilege(const Guest *guest, const Arch *arch, const RawRegisters *raw,
                           Memory *physical, CpuState *state)
{
    const KvmLimits *kvm = &arch->kvm_limits;
    if (guest->accelerator != ACCELERATOR_KVM ||
        qemu_version_at_least(guest->version, kvm->privilege_since[0], kvm->privilege_since[1]))
        return false;
    kvm->infer_privilege(raw, physical, state);
    return true;
}
