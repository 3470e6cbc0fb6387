// Package fmha reads the calls of cuDNN's attention back from StableHLO, for the checks that need no GPU.
// It knows what XLA makes of such a call, and nothing of the code that emits one.
package fmha

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	callPattern = regexp.MustCompile(`\{\s*api_version = 2 : i32,\s*backend_config = (".*"),\s*call_target_name = "__cudnn\$fmha(\w+)",` +
		`(\s*operand_layouts = (.*),\s*result_layouts = (.*)\s*\} : \((.*)\) -> \((.*)\))`)
	typePattern   = regexp.MustCompile(`tensor<((?:\d+x)*)(\w+)>`)
	layoutPattern = regexp.MustCompile(`dense<(.*?)>`)
	numberPattern = regexp.MustCompile(`\d+`)
)

// The groups of callPattern.
const (
	configGroup = 1 + iota
	formGroup
	restGroup
	operandLayoutsGroup
	resultLayoutsGroup
	operandTypesGroup
	resultTypesGroup
)

// Calls lists the calls in a program.
func Calls(stablehlo []byte) (calls []Call, err error) {
	_, err = edit(stablehlo, func(c Call, groups []string) string {
		calls = append(calls, c)
		return groups[0]
	})
	return calls, err
}

// Redirect gives each call other attributes in place of its version, its config and its target.
func Redirect(stablehlo []byte, attributes func(Call) string) ([]byte, error) {
	return edit(stablehlo, func(c Call, groups []string) string { return "{" + attributes(c) + "," + groups[restGroup] })
}

// WithWorkspaces gives each call's workspace a size, as XLA does once it has asked cuDNN.
func WithWorkspaces(stablehlo []byte, bytes func(Call) int64) ([]byte, error) {
	return edit(stablehlo, func(c Call, groups []string) string {
		return strings.Replace(groups[0], "tensor<0xui8>", fmt.Sprintf("tensor<%dxui8>", bytes(c)), 1)
	})
}

func edit(stablehlo []byte, newText func(c Call, groups []string) string) (_ []byte, err error) {
	found := 0
	text := callPattern.ReplaceAllStringFunc(string(stablehlo), func(match string) string {
		found++
		groups := callPattern.FindStringSubmatch(match)
		call, refusal := parse(groups)
		if refusal != nil {
			err = fmt.Errorf("a call of __cudnn$fmha%s: %w", groups[formGroup], refusal)
			return match
		}
		return newText(call, groups)
	})
	if all := strings.Count(string(stablehlo), "__cudnn$"); all != found {
		return nil, fmt.Errorf("only %d of %d calls of cuDNN could be read", found, all)
	}
	return []byte(text), err
}

func parse(groups []string) (Call, error) {
	text, err := strconv.Unquote(groups[configGroup])
	if err != nil {
		return Call{}, err
	}
	var backend struct {
		Config config `json:"cudnn_fmha_backend_config"`
	}
	if err := json.Unmarshal([]byte(text), &backend); err != nil {
		return Call{}, err
	}
	operands := parseArrays(groups[operandTypesGroup], groups[operandLayoutsGroup])
	results := parseArrays(groups[resultTypesGroup], groups[resultLayoutsGroup])
	return bind(groups[formGroup], backend.Config, operands, results)
}

func parseArrays(types, layouts string) (arrays []Array) {
	minorToMajor := layoutPattern.FindAllStringSubmatch(layouts, -1)
	for i, match := range typePattern.FindAllStringSubmatch(types, -1) {
		a := Array{Index: i, Type: match[2], Dims: numbersIn(match[1])}
		a.Strides = make([]int, len(a.Dims))
		stride := 1
		for _, axis := range numbersIn(minorToMajor[i][1]) {
			a.Strides[axis] = stride
			stride *= a.Dims[axis]
		}
		arrays = append(arrays, a)
	}
	return arrays
}

func numbersIn(text string) (numbers []int) {
	for _, digits := range numberPattern.FindAllString(text, -1) {
		number, _ := strconv.Atoi(digits)
		numbers = append(numbers, number)
	}
	return numbers
}
