/* Counts what OpenCSD finds in one ETMv4 tracer's frames, and prints the total.
 *
 *   opencsd packets|instructions|branches FRAMES TRCCONFIGR TRCTRACEIDR TRCIDR0 TRCIDR1 TRCIDR2 TRCIDR8
 *           [FILE OFFSET LENGTH ADDRESS]...
 */
#include <fcntl.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned long long packets, instructions, branches;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "opencsd: cannot %s\n", what);
        exit(1);
    }
}

static const uint8_t *map(const char *path, size_t *length)
{
    int file = open(path, O_RDONLY);
    *length = lseek(file, 0, SEEK_END);
    void *bytes = mmap(NULL, *length, PROT_READ, MAP_PRIVATE, file, 0);
    require(bytes != MAP_FAILED, "map a file");
    return bytes;
}

static ocsd_datapath_resp_t count_packet(const void *unused, ocsd_datapath_op_t op, ocsd_trc_index_t offset,
                                         const void *packet)
{
    /* A packet starts with its type. */
    const ocsd_etmv4_i_pkt_type *type = packet;
    if (op == OCSD_OP_DATA && *type != ETM4_PKT_I_NOTSYNC && *type != ETM4_PKT_I_INCOMPLETE_EOT)
        packets++;
    return OCSD_RESP_CONT;
}

static ocsd_datapath_resp_t count_range(const void *unused, ocsd_trc_index_t offset, uint8_t id,
                                        const ocsd_generic_trace_elem *range)
{
    if (range->elem_type != OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        return OCSD_RESP_CONT;
    instructions += range->num_instr_range;
    if (range->last_i_type == OCSD_INSTR_BR || range->last_i_type == OCSD_INSTR_BR_INDIRECT)
        branches += range->last_instr_exec;
    return OCSD_RESP_CONT;
}

int main(int count, char **words)
{
    require(count >= 9 && count % 4 == 1, "use these arguments");
#define NUMBER(index) strtoull(words[index], NULL, 0)
    ocsd_etmv4_cfg config = {
        .reg_configr = NUMBER(3), .reg_traceidr = NUMBER(4), .reg_idr0 = NUMBER(5), .reg_idr1 = NUMBER(6),
        .reg_idr2 = NUMBER(7), .reg_idr8 = NUMBER(8), .arch_ver = ARCH_V8, .core_prof = profile_CortexA,
    };
    int follows = strcmp(words[1], "packets") != 0;
    int flags = OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC;
    dcd_tree_handle_t tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, flags);
    int stages = follows ? OCSD_CREATE_FLG_FULL_DECODER : OCSD_CREATE_FLG_PACKET_PROC;
    unsigned char id;
    require(!ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, stages, &config, &id), "make a decoder");
    if (follows)
        ocsd_dt_set_gen_elem_outfn(tree, count_range, NULL);
    else
        ocsd_dt_attach_packet_callback(tree, id, OCSD_C_API_CB_PKT_SINK, count_packet, NULL);

    size_t length;
    for (int at = 9; follows && at < count; at += 4) {
        const uint8_t *code = map(words[at], &length) + NUMBER(at + 1);
        length -= NUMBER(at + 1);
        length = NUMBER(at + 2) < length ? NUMBER(at + 2) : length;
        require(!ocsd_dt_add_buffer_mem_acc(tree, NUMBER(at + 3), OCSD_MEM_SPACE_ANY, code, length), "add code");
    }

    const uint8_t *frames = map(words[2], &length);
    length -= length % 16;
    uint32_t taken;
    for (size_t done = 0; done < length; done += taken) {
        uint32_t offered = length - done < 1u << 20 ? length - done : 1u << 20;
        ocsd_datapath_resp_t answer = ocsd_dt_process_data(tree, OCSD_OP_DATA, done, offered, frames + done, &taken);
        require(!OCSD_DATA_RESP_IS_FATAL(answer) && taken > 0, "decode the trace");
    }
    ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    printf("%llu\n", !follows ? packets : strcmp(words[1], "branches") ? instructions : branches);
}
