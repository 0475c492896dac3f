#include "qemu/libvirt/library.h"

#include <dlfcn.h>

// It brings libvirt.so.0 with it.
#define LIBRARY "libvirt-qemu.so.0"

static void print_nothing(void *data, void *error)
{
}

bool libvirt_load(Libvirt *vir, GError **error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
#define FIND(name) (vir->name = dlsym(library, "vir" #name))
    bool found = library && FIND(SetErrorFunc) && FIND(GetLastErrorMessage) &&
                 FIND(EventRegisterDefaultImpl) && FIND(EventRunDefaultImpl) &&
                 FIND(EventAddHandle) && FIND(EventAddTimeout) && FIND(ConnectOpen) &&
                 FIND(ConnectClose) && FIND(ConnectIsAlive) && FIND(DomainLookupByUUIDString) &&
                 FIND(DomainFree) && FIND(DomainQemuMonitorCommand) &&
                 FIND(ConnectDomainQemuMonitorEventRegister);
#undef FIND
    if (!found)
        return error_set(error, ERROR_FAILED,
                         "libvirt's client library cannot be loaded (%s). Install it: the package "
                         "is libvirt0 on Debian",
                         dlerror());
    vir->SetErrorFunc(NULL, print_nothing);
    return vir->EventRegisterDefaultImpl() == 0 ||
           error_set(error, ERROR_FAILED, "libvirt's client library cannot start: %s",
                     vir->GetLastErrorMessage());
}
