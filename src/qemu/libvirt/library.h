// The part of libvirt's client library that qprof calls. It is loaded at run time, so that qprof
// builds and runs without it; libvirt never changes a function that it has released.
#pragma once

#include "base/error.h"

typedef struct VirConnect VirConnect;
typedef struct VirDomain VirDomain;

typedef void VirErrorFunc(void *data, void *error);
typedef void VirHandleFunc(int watch, int fd, int events, void *data);
typedef void VirTimeoutFunc(int timer, void *data);
typedef void VirMonitorEventFunc(VirConnect *connection, VirDomain *domain, const char *event,
                                 long long seconds, unsigned micros, const char *details,
                                 void *data);

#define VIR_EVENT_HANDLE_READABLE 1

// Each is libvirt's function of that name, with "vir" in front.
typedef struct {
    void (*SetErrorFunc)(void *data, VirErrorFunc *handler);
    const char *(*GetLastErrorMessage)(void);
    int (*EventRegisterDefaultImpl)(void);
    int (*EventRunDefaultImpl)(void);
    int (*EventAddHandle)(int fd, int events, VirHandleFunc *call, void *data, GFreeFunc release);
    int (*EventAddTimeout)(int period_ms, VirTimeoutFunc *call, void *data, GFreeFunc release);
    VirConnect *(*ConnectOpen)(const char *uri);
    int (*ConnectClose)(VirConnect *connection);
    int (*ConnectIsAlive)(VirConnect *connection);
    VirDomain *(*DomainLookupByUUIDString)(VirConnect *connection, const char *uuid);
    int (*DomainFree)(VirDomain *domain);
    int (*DomainQemuMonitorCommand)(VirDomain *domain, const char *command, char **reply,
                                    unsigned flags);
    int (*ConnectDomainQemuMonitorEventRegister)(VirConnect *connection, VirDomain *domain,
                                                 const char *event, VirMonitorEventFunc *call,
                                                 void *data, GFreeFunc release, unsigned flags);
} Libvirt;

// Loads it for good, and sets up its event loop.
bool libvirt_load(Libvirt *vir, GError **error);
