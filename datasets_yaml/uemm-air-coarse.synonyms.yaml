# Model-written synonyms, not part of the published dataset. Each belongs to one class; edit them freely.
car: [automobile, sedan, passenger car]
van: [minivan, panel van, delivery van]
truck: [lorry, freight truck, heavy goods vehicle]
motor: [motorcycle, motorbike, motor scooter]
construction vehicle: [construction machine, earthmover, plant machinery]
