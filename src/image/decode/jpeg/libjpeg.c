/* libjpeg reports errors by longjmp, which must not cross a Rust frame. So it is driven from C. */

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* The starts of three structs of jpegint.h, which is not installed. */
struct entropy_decoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW *);
};
struct coefficient_controller {
  void (*start_input_pass)(j_decompress_ptr);
  int (*consume_data)(j_decompress_ptr);
  void (*start_output_pass)(j_decompress_ptr);
  int (*decompress_data)(j_decompress_ptr, JSAMPIMAGE);
};
struct color_deconverter {
  void (*start_pass)(j_decompress_ptr);
  void (*color_convert)(j_decompress_ptr, JSAMPIMAGE, JDIMENSION, JSAMPARRAY, int);
};
#if LIBJPEG_TURBO_VERSION_NUMBER / 1000000 != 3
#error "the structs above mirror libjpeg-turbo 3"
#endif

/* `Plane` and `Job` in libjpeg.rs. */
struct plane {
  UINT16 quantizers[DCTSIZE2];
  size_t blocks_across, blocks_down;
  JSAMPARRAY rows;
  size_t width;
};

struct job {
  const uint8_t *file;
  size_t file_size;
  size_t reduction, x, y, width, height, channels;
  uint8_t *out;
  size_t stride;
  int (*fill_mcu)(void *context, JBLOCKROW blocks, size_t count);
  int (*fill_row)(void *context, struct plane *planes, size_t count);
  void *context;
  void (*to_rgb)(const uint8_t *y, const uint8_t *cb, const uint8_t *cr, uint8_t *out, size_t width);
};

struct decoder {
  struct jpeg_decompress_struct info;
  struct jpeg_error_mgr errors;
  const struct job *job;
  jmp_buf escape;
};

enum { ROWS_AT_ONCE = 16, SMOOTHED_COEFFICIENTS = 10 };

static void give_up(j_common_ptr info) { longjmp(((struct decoder *)info)->escape, 1); }

/* Most warnings mean that libjpeg is guessing at pixels. These three do not. */
static void on_message(j_common_ptr info, int level) {
  int code = info->err->msg_code;
  if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_NOT_SEQUENTIAL &&
      code != JWRN_JFIF_MAJOR)
    give_up(info);
}

/* libjpeg keeps an MCU's blocks side by side, and has zeroed them. */
static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW *blocks) {
  const struct job *job = ((struct decoder *)info)->job;
  if (!blocks || !job->fill_mcu(job->context, blocks[0], (size_t)info->blocks_in_MCU))
    give_up((j_common_ptr)info);
  return TRUE;
}

static int decompress_data(j_decompress_ptr info, JSAMPIMAGE samples) {
  const struct job *job = ((struct decoder *)info)->job;
  struct plane planes[MAX_COMPONENTS];
  for (int at = 0; at < info->num_components; at++) {
    const jpeg_component_info *component = &info->comp_info[at];
    if (!component->quant_table) give_up((j_common_ptr)info);
    memcpy(planes[at].quantizers, component->quant_table->quantval, sizeof planes[at].quantizers);
    planes[at].blocks_across = (size_t)component->h_samp_factor;
    planes[at].blocks_down = (size_t)component->v_samp_factor;
    planes[at].rows = samples[at];
    planes[at].width = (size_t)component->width_in_blocks * DCTSIZE;
  }
  if (!job->fill_row(job->context, planes, (size_t)info->num_components))
    give_up((j_common_ptr)info);
  return JPEG_ROW_COMPLETED;
}

static void color_convert(j_decompress_ptr info, JSAMPIMAGE planes, JDIMENSION row, JSAMPARRAY out,
                          int count) {
  const struct job *job = ((struct decoder *)info)->job;
  for (int at = 0; at < count; at++, row++)
    job->to_rgb(planes[0][row], planes[1][row], planes[2][row], out[at], info->output_width);
}

/* An unfinished progression is smoothed across blocks, in a way that depends on the crop. */
static int is_smoothed(j_decompress_ptr info) {
  if (info->progressive_mode)
    for (int component = 0; component < info->num_components; component++)
      for (int k = 0; k < SMOOTHED_COEFFICIENTS; k++)
        if (info->coef_bits[component][k] != 0) return 1;
  return 0;
}

static int read_region(j_decompress_ptr info, const struct job *job) {
  JDIMENSION x = (JDIMENSION)job->x, width = (JDIMENSION)job->width;

  jpeg_create_decompress(info);
  jpeg_mem_src(info, job->file, (unsigned long)job->file_size);
  jpeg_read_header(info, TRUE);
  info->scale_num = 1;
  info->scale_denom = (unsigned int)job->reduction;
  if (!jpeg_start_decompress(info) || is_smoothed(info)) return 0;
  if (job->fill_mcu) ((struct entropy_decoder *)info->entropy)->decode_mcu = decode_mcu;
  if (job->fill_row)
    ((struct coefficient_controller *)info->coef)->decompress_data = decompress_data;

  jpeg_crop_scanline(info, &x, &width);
  if (x != job->x || info->output_width != job->width ||
      (size_t)info->output_components != job->channels || job->y + job->height > info->output_height)
    return 0;
  jpeg_skip_scanlines(info, (JDIMENSION)job->y);
  if (job->to_rgb && info->cconvert && info->jpeg_color_space == JCS_YCbCr &&
      info->out_color_space == JCS_RGB)
    ((struct color_deconverter *)info->cconvert)->color_convert = color_convert;

  for (size_t done = 0; done < job->height;) {
    JSAMPROW rows[ROWS_AT_ONCE];
    JDIMENSION count = 0;
    for (; count < ROWS_AT_ONCE && done + count < job->height; count++)
      rows[count] = job->out + (done + count) * job->stride;
    count = jpeg_read_scanlines(info, rows, count);
    if (count == 0) return 0;
    done += count;
  }
  return 1;
}

/* A function of its own, since longjmp may clobber the locals of the one that calls setjmp. */
static int attempt(struct decoder *decoder) {
  if (setjmp(decoder->escape)) return 0;
  return read_region(&decoder->info, decoder->job);
}

/* Returns 1 on success, -1 if memory ran out, and 0 if anything else is amiss. */
int stoker_jpeg_decode(const struct job *job) {
  struct decoder decoder = {.job = job};
  decoder.info.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = give_up;
  decoder.errors.emit_message = on_message;
  int done = attempt(&decoder);
  if (!done && decoder.errors.msg_code == JERR_OUT_OF_MEMORY) done = -1;
  jpeg_destroy_decompress(&decoder.info);
  return done;
}

int stoker_jpeg_has_simd(void) {
#ifdef WITH_SIMD
  return 1;
#else
  return 0;
#endif
}
