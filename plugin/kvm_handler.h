// Under KVM, has each vCPU copy its own registers and stacks when qprof signals its thread. Only
// that thread may ask KVM for them. See channel/kvm_channel.h.
#pragma once

#include "channel/kvm_channel.h"

// All three are for the plugin's thread. `socket` gets a byte after each answer.
bool kvm_handler_attach(KvmChannel *channel, int socket);

// Call it often. It takes a changed list, and puts the handler back if QEMU has replaced it, as it
// does for each vCPU that is added.
void kvm_handler_update(void);

// Gives QEMU its own handler back. Afterwards no thread uses the channel or the socket.
void kvm_handler_detach(void);
