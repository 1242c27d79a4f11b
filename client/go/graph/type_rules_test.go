package graph

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// use is one random use of an op, which is well-formed only by luck.
type use struct {
	name     string
	builder  *Builder
	groups   [][]Operand
	settings attributes
}

// required has the attributes that an op must have, by its name or else by its rule.
var required = map[string][]string{
	"iota": {"dtype"}, "size": {"axis"}, "cast": {"dtype"}, "argmax": {"axis"}, "argmin": {"axis"},
	"cumulative_sum": {"axis"}, "cumulative_prod": {"axis"}, "transpose": {"permutation"}, "slice": {"axes"},
	"slice_update": {"axes"}, "concat": {"axis"}, "gather": {"axis"}, "scatter": {"axis"}, "pool": {"window"},
	"array_new": {"dtype"}, "emit": {"name"}, "check": {"message"}, "random_split": {}, "random_integers": {},
	"segment_ids": {}, "random_uniform": {"dtype"}, "random_normal": {"dtype"}, "random_categorical": {"axis"},
	"softmax": {"axis"}, "log_softmax": {"axis"}, "pad": {"pad_low", "pad_high"}, "take_along_axis": {"axis"},
	"argsort": {"axis"}, "sort": {"axis"}, "top_k": {"axis"}, "attention": {"scale"},
}

var repeated = []string{"sizes", "starts", "parts"}

func randomUse(name string, random *rand.Rand) use {
	info, u := opTable[name], use{name: name, builder: New(), settings: attributes{}}
	rarely := func() bool { return random.IntN(8) == 0 }
	ints := func(count, least, most int) []int {
		all := make([]int, count)
		for i := range all {
			all[i] = least + random.IntN(most-least+1)
		}
		return all
	}
	anyDType := func() tensor.DType { return tensor.DType(1 + random.IntN(9)) }
	rank, count, dtype := random.IntN(5), random.IntN(3), anyDType()
	common := ints(rank, 1, 3)

	for _, role := range info.operands {
		length := 1
		if slices.Contains(repeated, role.name) || role.name == "indices" && info.rule != "take_along_axis" {
			length = count
		}
		var group []Operand
		for range length {
			typ := tensor.Type{DType: role.dtype(dtype), Shape: slices.Clone(common)}
			isScalar := role.kind == offsetOperand || role.kind == sizeOperand
			if isScalar && !rarely() {
				group = append(group, u.builder.Scalar(tensor.I64, random.IntN(5)-1))
				continue
			}
			if isScalar || random.IntN(3) == 0 {
				typ.Shape = ints(random.IntN(3)*random.IntN(2), 0, 3)
			}
			for axis := range typ.Shape {
				if rarely() {
					typ.Shape[axis] = unknown
				}
			}
			if rarely() {
				typ.DType = anyDType()
			}
			if (role.kind == arrayOperand) != rarely() {
				typ.Depth = 1 + random.IntN(5)/4
			}
			group = append(group, u.builder.InputOf(fmt.Sprint("x", u.builder.values), typ))
		}
		u.groups = append(u.groups, group)
	}

	keys, isListed := required[name]
	if !isListed {
		keys = required[info.rule]
	}
	for _, key := range slices.Concat(keys, slices.DeleteFunc(slices.Clone(info.options), func(string) bool { return random.IntN(3) > 0 })) {
		switch key {
		case "dtype":
			u.settings[key] = anyDType()
		case "axis":
			u.settings[key] = random.IntN(2*rank+2) - rank - 1
		case "axes":
			u.settings[key] = ints(count, -1, 2)
		case "steps":
			u.settings[key] = ints(count, 1, 2)
		case "permutation":
			u.settings[key] = random.Perm(rank + random.IntN(9)/8)
		case "groups", "depth":
			u.settings[key] = 1 + random.IntN(4)/3
		case "window", "strides", "dilations":
			u.settings[key] = ints(max(rank-2, 1), 1, 3)
		case "pad_low", "pad_high":
			u.settings[key] = ints(map[bool]int{true: rank, false: max(rank-2, 1)}[name == "pad"], 0, 2)
		case "name", "message":
			u.settings[key] = "text"
		case "scale":
			u.settings[key] = literal{0.5}
		default:
			u.settings[key] = true
		}
	}
	return u
}

// unchecked adds the op without the builder's rules.
func (u use) unchecked() []Value {
	op := &eddypb.Op{Name: u.name, Attributes: map[string]*eddypb.Attribute{}}
	for key, setting := range u.settings {
		op.Attributes[key], _ = encodeAttribute(setting)
	}
	count := map[string]int{"effect": -1, "top_k": 1, "array_pop": 1, "attention": 1}[opTable[u.name].rule] + 1
	return u.builder.add(op, u.builder.operands(u.name, slices.Concat(u.groups...)), make([]tensor.Type, count))
}

func TestTheBuilderRefusesOnlyWhatTheServerDoesAndInfersNothingElse(t *testing.T) {
	connection, err := grpc.NewClient(eddytest.Start(t).Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	server := eddypb.NewEddyServiceClient(connection)

	for seed, name := range slices.Sorted(maps.Keys(opTable)) {
		if name == "constant" {
			continue
		}
		random, enough := rand.New(rand.NewPCG(uint64(seed), 0)), 30
		switch opTable[name].rule {
		case "elementwise":
			enough = 5
		case "conv", "conv_input_grad", "pool":
			enough = 100
		}
		sent, loaded := map[bool]int{}, 0
		for trial := 0; trial < 200*enough && min(sent[true], sent[false]) < enough; trial++ {
			u := randomUse(name, random)
			ours, refusal := u.builder.tryApply(name, u.groups, u.settings, nil)
			if sent[refusal == nil]++; sent[refusal == nil] > enough {
				continue
			}
			if refusal != nil {
				ours = u.unchecked()
			}
			for _, result := range ours {
				u.builder.Output("", result)
			}
			theirs, err := server.LoadProgram(t.Context(), &eddypb.LoadProgramRequest{Source: &eddypb.LoadProgramRequest_Program{Program: u.builder.program}})
			if err != nil {
				continue
			}
			loaded++
			if refusal != nil {
				t.Errorf("%s%v %v: the server takes it, but the builder says: %v", name, u.groups, u.settings, refusal)
				continue
			}
			for i, result := range ours {
				got, want := result.Type(), wire.DecodeType(theirs.Outputs[i].Type)
				if !sameKind(got, want) || !slices.EqualFunc(got.Shape, want.Shape, func(a, b int) bool { return a == b || a == unknown }) {
					t.Errorf("%s%v %v: got %v, but the server has %v", name, u.groups, u.settings, got, want)
				}
			}
		}
		if loaded < min(enough/5, 6) {
			t.Errorf("%s: only %d uses were well-formed", name, loaded)
		}
	}
}
