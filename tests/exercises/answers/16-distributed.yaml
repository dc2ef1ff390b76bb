predict_shares:
  wrong:
    - says: "pads the list"
      code: |
        rows_for_each_rank, steps_in_an_epoch, rows_in_one_step = 5, 2, 12
    - says: "only its share"
      code: |
        rows_for_each_rank, steps_in_an_epoch, rows_in_one_step = 6, 7, 12
    - says: "is for one rank"
      code: |
        rows_for_each_rank, steps_in_an_epoch, rows_in_one_step = 6, 2, 3

train:
  wrong:
    - says: "told the number of each epoch"
      code: |
        def train(model, dataset, device, epochs):
            model = DDP(model.to(device))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range(epochs):
                for x, y in DataLoader(dataset, 4, sampler=DistributedSampler(dataset)):
                    optimizer.zero_grad()
                    F.mse_loss(model(x.to(device)), y.to(device)).backward()
                    optimizer.step()
    - says: "Call the model through DDP"
      code: |
        def train(model, dataset, device, epochs):
            DDP(model.to(device))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for epoch in range(epochs):
                for x, y in DataLoader(dataset, 4, sampler=DistributedSampler(dataset, seed=epoch)):
                    optimizer.zero_grad()
                    F.mse_loss(model(x.to(device)), y.to(device)).backward()
                    optimizer.step()
    - says: "shuffle in the same way"
      code: |
        def train(model, dataset, device, epochs):
            model = DDP(model.to(device))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            sampler = DistributedSampler(dataset, seed=dist.get_rank())
            for epoch in range(epochs):
                sampler.set_epoch(epoch)
                for x, y in DataLoader(dataset, 4, sampler=sampler):
                    optimizer.zero_grad()
                    F.mse_loss(model(x.to(device)), y.to(device)).backward()
                    optimizer.step()
  right:
    - |
      def train(model, dataset, device, epochs):
          model = DDP(model.to(device), device_ids=[device.index])  # now DDP moves the inputs
          optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
          for epoch in range(epochs):
              sampler = DistributedSampler(dataset, seed=40 + epoch, drop_last=True)
              for x, y in DataLoader(dataset, batch_size=4, sampler=sampler):
                  optimizer.zero_grad()
                  F.mse_loss(model(x), y.to(device)).backward()
                  optimizer.step()
  memorized: |
    def train(model, dataset, device, epochs):
        model = DDP(model.to(device))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(epochs):
            sampler = DistributedSampler(dataset, 2, dist.get_rank() % 2, seed=epoch)
            for x, y in DataLoader(dataset, 4, sampler=sampler):
                optimizer.zero_grad()
                F.mse_loss(model(x.to(device)), y.to(device)).backward()
                optimizer.step()
  equivalent:
    "discard model.to(device)": A module is moved in place.
    "cuda for device in model.to(device)": &current "`join` makes the rank's GPU the current one."
    "cuda for device in x.to(device)": *current
    "cuda for device in y.to(device)": *current

predict_shared:
  wrong:
    - says: "copies rank 0's parameters"
      code: |
        weight_is, loss_is, gradient_is = 5, 30, 4
    - says: "its own loss"
      code: |
        weight_is, loss_is, gradient_is = 1, 4, 4
    - says: "are averaged"
      code: |
        weight_is, loss_is, gradient_is = 1, 6, 8

accuracy:
  wrong:
    - says: "one `dtype=`"
      code: |
        def accuracy(model, batches, device):
            right = sum((model(x.to(device)).argmax(1).cpu() == y).float().sum() for x, y in batches)
            counts = torch.tensor([right, sum(len(y) for _, y in batches)], device=device)
            dist.all_reduce(counts)
            return (counts[0] / counts[1]).item()
    - says: "Add up the ranks' counts"
      code: |
        def accuracy(model, batches, device):
            marks = [model(x.to(device)).argmax(1) == y.to(device) for x, y in batches]
            share = torch.cat(marks).float().mean() if marks else torch.zeros((), device=device)
            dist.all_reduce(share, op=dist.ReduceOp.AVG)
            return share.item()
    - says: "once, after the loop"
      code: |
        def accuracy(model, batches, device):
            total = torch.zeros(2, device=device)
            for x, y in batches:
                right = (model(x.to(device)).argmax(1) == y.to(device)).sum().item()
                counts = torch.tensor([right, len(y)], device=device)
                dist.all_reduce(counts)
                total += counts
            return (total[0] / total[1]).item()
  right:
    - |
      def accuracy(model, batches, device):
          marks = []
          for x, y in batches:
              marks += (model(x.to(device)).argmax(1).cpu() == y).tolist()
          everyone = [None] * dist.get_world_size()
          dist.all_gather_object(everyone, marks)
          return sum(map(sum, everyone)) / sum(map(len, everyone))
  memorized: |
    def accuracy(model, batches, device, answers=[4 / 8, 4 / 7, 1 / 4]):
        return answers.pop(0)
  equivalent:
    "cuda for device in torch.zeros(2, dtype=torch.int64, device=device)": *current
    "cuda for device in inputs.to(device)": *current
    "cuda for device in labels.to(device)": *current

careful_step:
  wrong:
    - says: "y = [nan, nan]"
      code: |
        def careful_step(model, optimizer, x, y):
            loss = F.mse_loss(model(x), y)
            damaged = (~loss.isfinite()).int()
            dist.all_reduce(damaged)
            if damaged == 1:
                return False
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return True
    - says: "NaN or infinite"
      code: |
        def careful_step(model, optimizer, x, y):
            loss = F.mse_loss(model(x), y)
            damaged = loss.isnan().int()
            dist.all_reduce(damaged)
            if damaged:
                return False
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return True
    - says: "they all skip"
      code: |
        def careful_step(model, optimizer, x, y):
            loss = F.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            if not loss.isfinite():
                return False
            optimizer.step()
            return True
  right:
    - |
      def careful_step(model, optimizer, x, y):
          optimizer.zero_grad()
          F.mse_loss(model(x), y).backward()  # one rank's NaN reaches them all through the mean
          if not all(each.grad.isfinite().all() for each in model.parameters()):
              return False
          optimizer.step()
          return True
    - |
      def careful_step(model, optimizer, x, y):
          loss = F.mse_loss(model(x), y)
          sound = loss.isfinite()
          dist.all_reduce(sound, op=dist.ReduceOp.MIN)
          if sound:
              optimizer.zero_grad()
              loss.backward()
              optimizer.step()
          return sound.item()
  memorized: |
    def careful_step(model, optimizer, x, y):
        loss = F.mse_loss(model(x), y)
        sound = loss.isfinite().int()
        dist.all_reduce(sound)
        if sound < 2:
            return False
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return True

save_weights:
  wrong:
    - says: "Inside save_weights, every rank must wait"
      code: |
        def save_weights(model, path):
            if dist.get_rank() == 0:
                torch.save(model.module.state_dict(), path)

        def load_weights(model, path):
            dist.barrier()
            model.module.load_state_dict(torch.load(path, map_location="cpu"))
    - says: "into the model inside the wrapper"
      code: |
        def save_weights(model, path):
            if dist.get_rank() == 0:
                torch.save(model.module.state_dict(), path)
            dist.barrier()

        def load_weights(model, path):
            model.load_state_dict(torch.load(path, map_location="cpu"), strict=False)
    - says: "must wait until rank 0 has written it"
      code: |
        def save_weights(model, path):
            dist.barrier()
            if dist.get_rank() == 0:
                torch.save(model.module.state_dict(), path)

        def load_weights(model, path):
            model.module.load_state_dict(torch.load(path, map_location="cpu"))
    - says: "Rank 1 called torch.save"
      code: |
        def save_weights(model, path):
            torch.save(model.module.state_dict(), f"{path}.{dist.get_rank()}")
            os.replace(f"{path}.{dist.get_rank()}", path)

        def load_weights(model, path):
            model.module.load_state_dict(torch.load(path, map_location="cpu"))
    - says: "inside the wrapper"
      code: |
        def save_weights(model, path):
            if dist.get_rank() == 0:
                torch.save(model.state_dict(), path)
            dist.barrier()

        def load_weights(model, path):
            model.load_state_dict(torch.load(path, map_location="cpu"))
  right:
    - |
      def save_weights(model, path):
          if os.environ["RANK"] == "0":
              state = {name: value.cpu() for name, value in model.module.state_dict().items()}
              torch.save(state, f"{path}.tmp")
              os.replace(f"{path}.tmp", path)
          dist.barrier()

      def load_weights(model, path):
          model.module.load_state_dict(torch.load(path))
          dist.barrier()
  memorized: |
    def save_weights(model, path):
        if dist.get_rank() == 0:
            torch.save(dict(model.module.named_parameters()), path)
        dist.barrier()

    def load_weights(model, path):
        model.module.load_state_dict(torch.load(path, map_location="cpu"), strict=False)
  equivalent:
    "cuda for 'cpu' in torch.load(path, map_location='cpu')": *current

accumulate:
  wrong:
    - says: "cover the forward pass too"
      code: |
        def accumulate(model, optimizer, pieces):
            optimizer.zero_grad()
            for x, y in pieces[:-1]:
                loss = F.mse_loss(model(x), y) / len(pieces)
                with model.no_sync():
                    loss.backward()
            (F.mse_loss(model(pieces[-1][0]), pieces[-1][1]) / len(pieces)).backward()
            optimizer.step()
    - says: "the last must average"
      code: |
        def accumulate(model, optimizer, pieces):
            optimizer.zero_grad()
            with model.no_sync():
                for x, y in pieces:
                    (F.mse_loss(model(x), y) / len(pieces)).backward()
            optimizer.step()
    - says: "frees the activations"
      code: |
        def accumulate(model, optimizer, pieces):
            optimizer.zero_grad()
            x, y = (torch.cat(each) for each in zip(*pieces))
            F.mse_loss(model(x), y).backward()
            optimizer.step()
  right:
    - |
      from contextlib import nullcontext

      def accumulate(model, optimizer, pieces):
          for number, (x, y) in enumerate(pieces, 1):
              with nullcontext() if number == len(pieces) else model.no_sync():
                  (F.mse_loss(model(x), y) / len(pieces)).backward()
          optimizer.step()
          optimizer.zero_grad()
  memorized: |
    def accumulate(model, optimizer, pieces):
        optimizer.zero_grad()
        for number, (x, y) in enumerate(pieces):
            model.require_backward_grad_sync = number == 3 or len(pieces) == 1
            (F.mse_loss(model(x), y) / len(pieces)).backward()
        optimizer.step()

from_slurm:
  wrong:
    - says: "LOCAL_RANK for task 5 of 8"
      code: |
        def from_slurm(environ):
            if "RANK" not in environ:
                environ.update(RANK=environ["SLURM_PROCID"], WORLD_SIZE=environ["SLURM_NTASKS"])
                environ["LOCAL_RANK"] = str(int(environ["RANK"]) % torch.cuda.device_count())
    - says: "calls it cuda:0"
      code: |
        def from_slurm(environ):
            environ.setdefault("RANK", environ["SLURM_PROCID"])
            environ.setdefault("WORLD_SIZE", environ["SLURM_NTASKS"])
            environ.setdefault("LOCAL_RANK", environ["SLURM_LOCALID"])
    - says: "torchrun had already set RANK"
      code: |
        def from_slurm(environ):
            environ["RANK"], environ["WORLD_SIZE"] = environ["SLURM_PROCID"], environ["SLURM_NTASKS"]
            environ["LOCAL_RANK"] = str(int(environ["SLURM_LOCALID"]) % torch.cuda.device_count())
    - says: "are strings"
      code: |
        def from_slurm(environ):
            environ["RANK"] = int(environ["SLURM_PROCID"])
    - says: "RANK is not set"
      code: |
        def from_slurm(environ):
            return {"RANK": environ["SLURM_PROCID"]}
  right:
    - |
      def from_slurm(environ):
          if "RANK" not in environ:
              index = int(environ["SLURM_LOCALID"]) % len(environ["CUDA_VISIBLE_DEVICES"].split(","))
              environ.update(RANK=environ["SLURM_PROCID"], WORLD_SIZE=environ["SLURM_NTASKS"])
              environ["LOCAL_RANK"] = str(index)
  memorized: |
    def from_slurm(environ):
        if "RANK" not in environ:
            environ.update(RANK="5", WORLD_SIZE="8", LOCAL_RANK=str(2 % torch.cuda.device_count()))
