// The descriptors through which another process drives KVM's vCPUs.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// An array of int: that process's descriptor of each vCPU that is plugged in, in the order of KVM's
// ids. Fails with ERROR_UNAVAILABLE if this user may not look.
GArray *kvm_files_list(pid_t pid, GError **error);

// Maps the vCPU's struct kvm_run into this process. That takes the right to trace the other, and
// fails with ERROR_UNAVAILABLE without it.
void *kvm_files_map_run(pid_t pid, int fd, GError **error);
void kvm_files_unmap_run(void *run);
