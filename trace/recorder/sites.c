/* Where calls come from. Addresses are recorded with their modules, and named after the run. */
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "trace/recorder/calls.h"

typedef struct module_search {
    uintptr_t address;
    loaded_module found;
} module_search;

static int try_module(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    module_search *search = context;
    loaded_module module = {info->dlpi_name, info->dlpi_addr, UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD)
            continue;
        module.start = KRM_MIN(module.start, module.bias + part->p_vaddr);
        module.end = KRM_MAX(module.end, module.bias + part->p_vaddr + part->p_memsz);
    }
    if (search->address >= module.start && search->address < module.end)
        search->found = module;
    return search->found.path != NULL;
}

/* Not dladdr, whose lock is held while constructors run. */
loaded_module module_at(uintptr_t address)
{
    module_search search = {.address = address};
    dl_iterate_phdr(try_module, &search);
    return search.found;
}

static krm_log_ref add_site(const uintptr_t addresses[KRM_LOG_FRAMES])
{
    krm_log_site site = {0};
    int error = errno;
    for (size_t i = 0; i < KRM_LOG_FRAMES && addresses[i]; i++) {
        loaded_module module = module_at(addresses[i]);
        char *path =
            !module.path ? NULL : realpath(*module.path ? module.path : "/proc/self/exe", NULL);
        site.modules[i].path = path ? krm_log_add_text(KRM_LOG_TEXT, path) : 0;
        site.modules[i].bias = module.bias;
        free(path);
    }
    errno = error;
    krm_log_ref ref;
    krm_log_site *record = krm_log_reserve(sizeof *record, &ref);
    if (record) {
        memcpy(record->return_addresses, addresses, sizeof record->return_addresses);
        memcpy(record->modules, site.modules, sizeof record->modules);
        krm_log_commit(&record->record, KRM_LOG_SITE);
    }
    return ref;
}

static krm_log_ref find_site(const uintptr_t addresses[KRM_LOG_FRAMES])
{
    static _Atomic krm_log_ref recent[32749];
    uintptr_t sum = 0;
    for (size_t i = 0; i < KRM_LOG_FRAMES; i++)
        sum = sum * 31 + addresses[i];
    /* With a second choice, two sites in one loop do not keep displacing each other. */
    _Atomic krm_log_ref *slot = &recent[sum % (KRM_COUNT(recent) - 1)];
    for (int choice = 0; choice < 2; choice++) {
        krm_log_ref ref = slot[choice];
        const krm_log_site *known = krm_log_find(ref, KRM_LOG_SITE);
        if (known && !memcmp(known->return_addresses, addresses, sizeof known->return_addresses))
            return ref;
    }
    krm_log_ref ref = add_site(addresses);
    slot[1] = atomic_exchange(slot, ref);
    return ref;
}

krm_log_ref site_at(uintptr_t return_address)
{
    return find_site((uintptr_t[KRM_LOG_FRAMES]){return_address});
}

typedef struct stack_walk {
    bool (*is_first)(uintptr_t return_address);
    uintptr_t addresses[KRM_LOG_FRAMES];
    size_t count;
} stack_walk;

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *context)
{
    stack_walk *walk = context;
    uintptr_t address = _Unwind_GetIP(frame);
    if (walk->count || walk->is_first(address))
        walk->addresses[walk->count++] = address;
    return walk->count == KRM_LOG_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

krm_log_ref site_from_stack(bool (*is_first)(uintptr_t return_address))
{
    stack_walk walk = {.is_first = is_first};
    _Unwind_Backtrace(visit_frame, &walk);
    return walk.count ? find_site(walk.addresses) : 0;
}
