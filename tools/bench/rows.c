#include "tools/bench/rows.h"

#include <assert.h>

#include "base/util.h"

const bench_row *const *bench_rows(void)
{
    static const bench_row *const groups[] = {launch_rows, graph_rows, call_rows, process_rows,
                                              packet_rows};
    static const bench_row *all[MAX_ROWS + 1];
    size_t count = 0;
    for (size_t i = 0; i < KRM_COUNT(groups); i++) {
        for (const bench_row *row = groups[i]; row->name; row++) {
            assert(count < MAX_ROWS);
            all[count++] = row;
        }
    }
    return all;
}
