// Every kernel, written once over the few operations that each instruction set's file defines before it includes this.
#include "vector.h"
#include "tile.h"
#include "product.h"
#include "attention.h"
#include "tree.h"
#include "paged.h"
#include "rows.h"
#include "convolution.h"
#include "delta.h"
#include "softmax.h"
#include "squares.h"
#include "adamw.h"
#include "texts.h"
#include "codes.h"

const kernel KERNELS[] = {
	{"product", product},
	{"add_product", add_product},
	{"tree_attention", tree_attention},
	{"tree_attention_backward", tree_attention_backward},
	{"paged_attention", paged_attention},
	{"copy_pages", copy_pages},
	{"tree_convolution", tree_convolution},
	{"tree_convolution_backward", tree_convolution_backward},
	{"delta_tree", delta_tree},
	{"delta_tree_backward", delta_tree_backward},
	{"delta_slots", delta_slots},
	{"rms_norm", rms_norm},
	{"rms_norm_backward", rms_norm_backward},
	{"rotate", rotate},
	{"swiglu", swiglu},
	{"swiglu_backward", swiglu_backward},
	{"log_probs", log_probs},
	{"log_probs_backward", log_probs_backward},
	{"bin_masses", bin_masses},
	{"sum_squares", sum_squares},
	{"adamw", adamw},
	{"text_attention", text_attention},
	{"sum_and_norm", sum_and_norm},
	{"gelu", gelu},
	{"code_peaks", code_peaks},
	{0},
};
