/* An entry is one file, named by the hash of its request. It is written under another name and
 * renamed, so no process waits for another, and a checksum stands in for fsync. */
#include "compiler/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "compiler/inputs.h"
#include "compiler/pool.h"

#define DEFAULT_BOUND KRM_GIB(1)
/* Each subdirectory keeps to its share of the bound, so eviction never reads the whole cache. */
#define SHARDS 16
#define NAME_DIGITS 32
#define TEMPORARY_SUFFIX ".XXXXXX"
#define BLOCK_BYTES 4096
#define LEDGER_NAME "blocks"
#define USE_RESOLUTION_SECONDS 60

typedef struct header {
    XXH128_hash_t checksum; /* of all that follows it */
    XXH128_hash_t key;
    uint64_t input_bytes, diagnostic_bytes, code_bytes;
} header;

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool choose_directory(krm_cache *cache, const char *given)
{
    const char *base = given && *given ? given : variable("KRM_CACHE_DIR"), *below = "";
    if (!base && (base = variable("XDG_CACHE_HOME")))
        below = "/kermes";
    else if (!base && (base = variable("HOME")))
        below = "/.cache/kermes";
    return base && snprintf(cache->directory, sizeof cache->directory, "%s%s", base, below) <
                       (int)sizeof cache->directory;
}

static XXH128_hash_t hash_string(const char *string)
{
    return XXH3_128bits(string, strlen(string));
}

/* Debug information names the working directory. Otherwise it matters only through relative
 * inputs, which are checked where they now lead. A flag for clang's insides may be either, unless
 * it sets a target feature. */
static bool may_name_directory(const krm_bytes *flags)
{
    static const char feature[] = "-Xclang\0-target-feature\0-Xclang";
    for (size_t at = 0; at < flags->size; at += strlen(flags->data + at) + 1) {
        const char *flag = flags->data + at;
        if (flags->size - at > sizeof feature && !memcmp(flag, feature, sizeof feature))
            at += sizeof feature;
        else if (!fnmatch("-[gX]*", flag, 0) || !fnmatch("--debug*", flag, 0))
            return true;
    }
    return false;
}

void krm_cache_init(krm_cache *cache, const krm_task *task)
{
    const krm_compile_options *options = &task->options;
    if (options->no_cache || !choose_directory(cache, options->cache_directory)) {
        *cache->directory = '\0';
        return;
    }
    const char *mib = variable("KRM_CACHE_MIB");
    cache->bound = options->cache_bytes ? options->cache_bytes
                   : mib                ? KRM_MIB(strtoull(mib, NULL, 10))
                                        : 0;
    cache->bound = cache->bound ? cache->bound : DEFAULT_BOUND;
    /* The worker's own file and LLVM's libraries are among each entry's inputs. */
    XXH128_hash_t parts[] = {
        {KRM_PROTOCOL, (uint64_t)options->language << 32 | options->output},
        hash_string(krm_worker_path()),
        hash_string(options->name),
        hash_string(may_name_directory(&task->flags) ? task->directory : ""),
        XXH3_128bits(task->flags.data, task->flags.size),
        XXH3_128bits(task->source, task->source_bytes),
    };
    cache->task_hash = XXH3_128bits(parts, sizeof parts);
}

static XXH128_hash_t locate(const krm_cache *cache, const krm_unit *unit, char path[PATH_MAX])
{
    XXH128_hash_t parts[] = {cache->task_hash, hash_string(unit->chip)};
    XXH128_hash_t key = XXH3_128bits(parts, sizeof parts);
    snprintf(path, PATH_MAX, "%s/%x/%016" PRIx64 "%016" PRIx64, cache->directory,
             (unsigned)(key.low64 % SHARDS), key.high64, key.low64);
    return key;
}

static XXH128_hash_t checksum(const krm_bytes *entry)
{
    return XXH3_128bits(entry->data + sizeof(XXH128_hash_t), entry->size - sizeof(XXH128_hash_t));
}

static bool unpack(const krm_bytes *entry, XXH128_hash_t key, krm_unit *unit)
{
    const header *head = (const header *)entry->data;
    if (entry->size < sizeof *head || !XXH128_isEqual(head->key, key) ||
        !XXH128_isEqual(head->checksum, checksum(entry)))
        return false;
    const char *inputs = entry->data + sizeof *head, *diagnostics = inputs + head->input_bytes;
    krm_bytes_add(&unit->inputs, inputs, head->input_bytes);
    krm_bytes_add(&unit->diagnostics, diagnostics, head->diagnostic_bytes);
    krm_bytes_add(&unit->code, diagnostics + head->diagnostic_bytes, head->code_bytes);
    return !unit->inputs.failed && !unit->diagnostics.failed && !unit->code.failed;
}

bool krm_cache_load(const krm_cache *cache, krm_unit *unit)
{
    if (!*cache->directory)
        return false;
    char path[PATH_MAX];
    XXH128_hash_t key = locate(cache, unit, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;
    krm_bytes entry = {0};
    struct stat file;
    bool restamped = false;
    /* Another user's entry could hold any code. */
    bool found = !fstat(fd, &file) && S_ISREG(file.st_mode) &&
                 (file.st_uid == geteuid() || !file.st_uid) &&
                 krm_bytes_read(&entry, fd, cache->bound) && unpack(&entry, key, unit) &&
                 krm_inputs_hold(&unit->inputs, &restamped);
    /* An entry's time is that of its last use, for eviction. */
    if (found && file.st_mtime + USE_RESOLUTION_SECONDS < time(NULL))
        futimens(fd, NULL);
    close(fd);
    krm_bytes_free(&entry);
    if (!found)
        krm_unit_clear(unit);
    else if (restamped)
        krm_cache_store(cache, unit);
    return found;
}

typedef struct resident {
    struct timespec used;
    uint64_t blocks;
    char name[NAME_DIGITS + sizeof TEMPORARY_SUFFIX];
} resident;

static int oldest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const resident *)left)->used,
                          *b = &((const resident *)right)->used;
    return a->tv_sec != b->tv_sec ? (a->tv_sec > b->tv_sec) - (a->tv_sec < b->tv_sec)
                                  : (int)(a->tv_nsec - b->tv_nsec);
}

/* An entry, or what a killed writer left. The directory may hold a user's own files too. */
static bool is_ours(const char *name)
{
    size_t length = strlen(name);
    return strspn(name, "0123456789abcdef") == NAME_DIGITS &&
           (length == NAME_DIGITS ||
            (length == NAME_DIGITS + strlen(TEMPORARY_SUFFIX) && name[NAME_DIGITS] == '.'));
}

/* Removes the least recently used until at most `keep` blocks remain, and returns how many do. */
static uint64_t evict(const char *shard, uint64_t keep)
{
    int fd = open(shard, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    DIR *directory = fdopendir(fd);
    if (!directory) {
        close(fd);
        return 0;
    }
    krm_bytes list = {0};
    uint64_t total = 0;
    struct stat file;
    for (const struct dirent *found; (found = readdir(directory));) {
        if (!is_ours(found->d_name) || fstatat(fd, found->d_name, &file, AT_SYMLINK_NOFOLLOW))
            continue;
        resident one = {file.st_mtim, krm_div_up((uint64_t)file.st_size, BLOCK_BYTES), ""};
        memcpy(one.name, found->d_name, strlen(found->d_name) + 1);
        krm_bytes_add(&list, &one, sizeof one);
        total += one.blocks;
    }
    resident *all = (resident *)list.data;
    size_t count = list.size / sizeof *all;
    if (count)
        qsort(all, count, sizeof *all, oldest_first);
    for (size_t i = 0; i < count && total > keep; total -= all[i++].blocks)
        unlinkat(fd, all[i].name, 0);
    krm_bytes_free(&list);
    closedir(directory);
    return total;
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

/* The length of a shard's ledger is the blocks that the shard holds. Writers add to it first, so
 * one that is killed leaves it too high, which the next eviction puts right. It has no lock, which
 * a stopped process could hold: a count lost in a race only makes that eviction a little late. */
static bool make_room(const char *path, uint64_t blocks, uint64_t share)
{
    char ledger_path[PATH_MAX];
    char *name = strrchr(strcpy(ledger_path, path), '/');
    strcpy(name, "/" LEDGER_NAME);
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int ledger = open(ledger_path, flags, 0600);
    if (ledger < 0 && errno == ENOENT) {
        make_parents(ledger_path);
        ledger = open(ledger_path, flags, 0600);
    }
    if (ledger < 0)
        return false;
    *name = '\0';
    off_t length = lseek(ledger, 0, SEEK_END);
    uint64_t used = (uint64_t)length;
    /* An empty ledger may be a lost one. Leaving a tenth free keeps evictions rare. */
    if (length <= 0 || used + blocks > share)
        used = evict(ledger_path, KRM_MIN(share - blocks, share - share / 10));
    bool counted = !ftruncate(ledger, (off_t)(used + blocks));
    close(ledger);
    return counted;
}

static void write_entry(const char *path, const krm_bytes *entry)
{
    char temporary[PATH_MAX + sizeof TEMPORARY_SUFFIX];
    snprintf(temporary, sizeof temporary, "%s" TEMPORARY_SUFFIX, path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return;
    /* Readable, for a cache that root fills for others. Its directories say who gets that far. */
    bool written = !fchmod(fd, 0644) && write(fd, entry->data, entry->size) == (ssize_t)entry->size;
    if (close(fd) || !written || rename(temporary, path))
        unlink(temporary);
}

void krm_cache_store(const krm_cache *cache, const krm_unit *unit)
{
    if (!*cache->directory)
        return;
    char path[PATH_MAX];
    header head = {.key = locate(cache, unit, path),
                   .input_bytes = unit->inputs.size,
                   .diagnostic_bytes = unit->diagnostics.size,
                   .code_bytes = unit->code.size};
    uint64_t bytes = sizeof head + head.input_bytes + head.diagnostic_bytes + head.code_bytes;
    uint64_t blocks = krm_div_up(bytes, BLOCK_BYTES), share = cache->bound / SHARDS / BLOCK_BYTES;
    /* A write past `ulimit -f` would raise SIGXFSZ. */
    struct rlimit largest;
    if (blocks > share || getrlimit(RLIMIT_FSIZE, &largest) ||
        KRM_MAX(bytes, share) > largest.rlim_cur || !make_room(path, blocks, share))
        return;
    krm_bytes entry = {0};
    krm_bytes_add(&entry, &head, sizeof head);
    krm_bytes_add(&entry, unit->inputs.data, unit->inputs.size);
    krm_bytes_add(&entry, unit->diagnostics.data, unit->diagnostics.size);
    krm_bytes_add(&entry, unit->code.data, unit->code.size);
    if (!entry.failed) {
        ((header *)entry.data)->checksum = checksum(&entry);
        write_entry(path, &entry);
    }
    krm_bytes_free(&entry);
}
