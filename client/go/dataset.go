package eddy

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// A Dataset describes examples that stay on the server until they are deleted, for jobs to train or evaluate on.
type Dataset struct {
	Name     string
	Examples int64
	// Columns has the type of one example in each. The first size of a ragged one is unknown.
	Columns []Port
	Bytes   int64
}

func decodeDataset(message *eddypb.Dataset) Dataset {
	return Dataset{message.GetName(), message.GetExampleCount(), decodePorts(message.GetColumns()), message.GetNbytes()}
}

// Ragged is a column whose examples differ in length. Each part is a tensor or a [*Resident].
type Ragged struct {
	// Values has the rows of all examples.
	Values any
	// Offsets is a vector of i64: example i has the rows from Offsets[i] up to Offsets[i+1].
	Offsets any
}

// A DatasetOption is a setting of [Client.CreateDataset].
type DatasetOption func(*datasetOptions)

type datasetOptions struct{ existOK bool }

// ExistOK returns a data set that has this name and this content already, which is otherwise [ErrNameTaken].
func ExistOK() DatasetOption { return func(o *datasetOptions) { o.existOK = true } }

// CreateDataset stores examples under a name of 1 to 256 bytes. A column is a tensor or a [*Resident] with a row for each
// example. One whose examples differ in length is a [Ragged], or a slice that has a tensor for each.
func (c *Client) CreateDataset(ctx context.Context, name string, columns map[string]any, options ...DatasetOption) (Dataset, error) {
	k, err := c.begin(ctx)
	if err != nil {
		return Dataset{}, err
	}
	defer k.end()
	request := &eddypb.CreateDatasetRequest{
		Name: name, Columns: map[string]*eddypb.Column{}, ExistOk: apply(options).existOK, RequestId: newRequestID(),
	}
	for name, column := range columns {
		if request.Columns[name], err = k.writeColumn(name, column); err != nil {
			return Dataset{}, err
		}
	}
	var created eddypb.Dataset
	if err := k.submit(eddypb.TrainingService_CreateDataset_FullMethodName, request, &request.Release, &created); err != nil {
		return Dataset{}, err
	}
	return decodeDataset(&created), nil
}

func (k *call) writeColumn(name string, column any) (message *eddypb.Column, err error) {
	message = &eddypb.Column{}
	ragged, isRagged := column.(Ragged)
	_, isTensor := asTensor(column)
	if examples := reflect.ValueOf(column); examples.Kind() == reflect.Slice && !isTensor {
		var joined *eddypb.Tensor
		if joined, ragged.Offsets, err = join(examples); err != nil {
			return nil, invalidf("the column %q: %w", name, err)
		}
		message.Values, err = k.place(tensorValue(joined), framingBytes+len(joined.Data), tensor.Type{})
	} else if isRagged {
		message.Values, err = k.write(ragged.Values, tensor.Type{}, "the column", name)
	} else {
		message.Values, err = k.write(column, tensor.Type{}, "the column", name)
		return message, err
	}
	if err == nil {
		message.Offsets, err = k.write(ragged.Offsets, tensor.Type{DType: tensor.I64}, "the offsets of the column", name)
	}
	return message, err
}

// join returns the rows of all examples, and their offsets.
func join(examples reflect.Value) (*eddypb.Tensor, []int64, error) {
	if examples.Len() == 0 {
		return nil, nil, errors.New("it has no examples")
	}
	joined, offsets := &eddypb.Tensor{}, []int64{0}
	parts := make([][]byte, examples.Len())
	for i := range parts {
		example, err := encodeTensor(examples.Index(i).Interface(), tensor.DType(joined.Dtype))
		if err != nil {
			return nil, nil, fmt.Errorf("example %d: %w", i, err)
		}
		if len(example.Shape) == 0 {
			return nil, nil, fmt.Errorf("example %d is a scalar; a column of those must be a tensor, or a slice of its elements", i)
		}
		if i == 0 {
			joined.Dtype, joined.Shape = example.Dtype, slices.Concat([]int64{0}, example.Shape[1:])
		}
		if !slices.Equal(example.Shape[1:], joined.Shape[1:]) {
			return nil, nil, fmt.Errorf("example %d has rows of shape %v, but the first has %v", i, example.Shape[1:], joined.Shape[1:])
		}
		joined.Shape[0] += example.Shape[0]
		parts[i], offsets = example.Data, append(offsets, joined.Shape[0])
	}
	joined.Data = slices.Concat(parts...)
	return joined, offsets, nil
}

// Dataset describes the data set of a name.
func (c *Client) Dataset(ctx context.Context, name string) (Dataset, error) {
	if _, err := c.begin(ctx); err != nil {
		return Dataset{}, err
	}
	var found eddypb.Dataset
	if err := c.invoke(ctx, eddypb.TrainingService_GetDataset_FullMethodName, &eddypb.GetDatasetRequest{Name: name}, &found); err != nil {
		return Dataset{}, err
	}
	return decodeDataset(&found), nil
}

// Datasets describes the tenant's data sets, by name.
func (c *Client) Datasets(ctx context.Context) ([]Dataset, error) {
	if _, err := c.begin(ctx); err != nil {
		return nil, err
	}
	var all []Dataset
	request := &eddypb.ListDatasetsRequest{}
	err := eachPage(&request.PageToken, func() (string, error) {
		var page eddypb.ListDatasetsResponse
		err := c.invoke(ctx, eddypb.TrainingService_ListDatasets_FullMethodName, request, &page)
		for _, message := range page.Datasets {
			all = append(all, decodeDataset(message))
		}
		return page.NextPageToken, err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// DeleteDataset frees a name. The jobs that use the data set keep its contents.
func (c *Client) DeleteDataset(ctx context.Context, name string) error {
	if _, err := c.begin(ctx); err != nil {
		return err
	}
	request := &eddypb.DeleteDatasetRequest{Name: name, RequestId: newRequestID()}
	return c.invoke(ctx, eddypb.TrainingService_DeleteDataset_FullMethodName, request, &eddypb.DeleteDatasetResponse{})
}
